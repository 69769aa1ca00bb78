// SPDX-License-Identifier: BSD-2-Clause

//! Finds libraries and their functions, without linking to any.
//!
//! A library's constructor runs with the loader's main lock held, and may wait for a thread that
//! registers memory. `dlopen` and `dlsym` take that lock, and use the program's heap. So symbols
//! are read from the libraries' own tables, and the loader is asked only to choose among several.

mod elf;
mod library;
mod symbol;

pub(crate) use self::{
    library::{Library, is_any_named},
    symbol::{Shortcut, Symbol, find, forget_unloaded, symbols},
};
