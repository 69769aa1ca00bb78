// SPDX-License-Identifier: BSD-2-Clause

//! The library that `ummunotify run` preloads.
//!
//! Each adapter stands in for a few functions of one stack, so that a range is watched before it is
//! pinned, and its status word is checked on every lookup. Events serve only to unpin sooner. Until
//! a process calls one of those functions, nothing here opens a file or starts a thread.
//!
//! Imports point one way: the two entry points that belong to no stack (`verbs` and `summary`) use
//! `stacks`, and each stack uses `core` and no other stack.
//!
//! A panic in an `extern "C"` function aborts, and so never unwinds into a stack.

mod core;
mod coverage;
#[cfg(test)]
mod layout_tests;
mod stacks;
mod summary;
mod verbs;
