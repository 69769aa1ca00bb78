// SPDX-License-Identifier: BSD-2-Clause

//! The library that `ummunotify run` preloads.
//!
//! Each adapter stands in for a few functions of one stack, so that a range is watched before it is
//! pinned, and every lookup is checked. Where an adapter cannot get into a stack's cache, `verbs`
//! caches beneath the stack instead. Until a process calls one of those functions, nothing here
//! opens a file or starts a thread.
//!
//! Imports point one way: the entry points that belong to no stack (`verbs`, `windows` and
//! `summary`) use `stacks`, and each stack uses `core` and no other stack.
//!
//! A library's constructor runs with the loader's lock held, and may wait for a thread that
//! registers memory. So symbols are found when a stack lists devices or makes a cache, with no
//! lock of ours held, and no thread-local variable has a destructor, for which glibc takes that
//! lock too.
//!
//! A panic in an `extern "C"` function aborts, and so never unwinds into a stack.

mod core;
#[cfg(test)]
mod layout_tests;
mod sanitizer;
mod stacks;
mod summary;
#[cfg(not(test))]
mod unwinder;
mod verbs;
mod windows;
