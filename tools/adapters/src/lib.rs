// SPDX-License-Identifier: BSD-2-Clause

//! The library that `ummunotify run` preloads. It adds a check to the stacks' registration caches,
//! and takes nothing away from them.
//!
//! A stack asks for a registration, the `ledger` watches its range, libibverbs pins it, the kernel
//! reports a change, the `ledger` judges the report, and the `policy` has the stack evict it.
//! `exports.c` lists the ways in. Each module uses only those that are listed before it here.
//!
//! This code is a guest in other people's processes. It has no thread, timer or signal, and keeps
//! off the program's heap. A stack's hooks can call it from inside `free`, and the program can exit
//! or fork at any point. So it calls neither a stack nor the loader while it holds a lock.

mod loader;

mod process;

mod ledger;

mod policy;

mod stacks;

mod verbs;

mod catches;
mod exit;
#[cfg(test)]
mod layout_tests;
mod start;
mod windows;
