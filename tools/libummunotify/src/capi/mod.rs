// SPDX-License-Identifier: BSD-2-Clause

//! The C interface. `make bindings` turns it, with its comments, into `include/ummunotify.h`.
//!
//! Every function asks the same of its pointers: each is null, which is an error, or is valid for
//! what its name says.

// Some constants are used only by C.
#![allow(dead_code, non_camel_case_types, clippy::missing_safety_doc)]

mod backend;
mod cache;
mod events;
mod monitor;
mod ranges;
mod seals;
mod status;
