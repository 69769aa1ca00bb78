// SPDX-License-Identifier: BSD-2-Clause

//! The copies of one library in this process. Python's extensions can each bring their own.

use std::ffi::CStr;

use super::{library::Library, symbols, table::Table};

/// `T` holds what we need of a copy.
pub(crate) struct Copies<T> {
    stem: &'static str,
    /// A function that every release has, and that nothing stands in for.
    mark: &'static CStr,
    describe: fn(&Library) -> T,
    known: Table<(Library, T)>,
}

impl<T: Sync + 'static> Copies<T> {
    pub(crate) const fn new(
        stem: &'static str,
        mark: &'static CStr,
        describe: fn(&Library) -> T,
    ) -> Self {
        Self {
            stem,
            mark,
            describe,
            known: Table::new(),
        }
    }

    fn of(&self, library: &Library) -> Option<&'static T> {
        let mut known = self.known.values();
        known.find_map(|(known, copy)| (known == library).then_some(copy))
    }

    /// The copy that our caller would have reached without us. This takes the loader's lock, unless
    /// there is one copy and it has been found before.
    pub(crate) fn of_caller(&self) -> Option<&'static T> {
        let loaded: Vec<_> = Library::named(self.stem).collect();
        let only = loaded.first().filter(|_| loaded.len() == 1);
        only.and_then(|only| self.of(only)).or_else(|| {
            let library = symbols::provider(self.stem, self.mark)?;
            self.of(&library).or_else(|| {
                let copy = (self.describe)(&library);
                Some(&self.known.push((library, copy)).1)
            })
        })
    }

    /// Does now what [`of_caller`](Self::of_caller) would do the first time.
    pub(crate) fn prepare(&self) {
        if Library::is_any_named(self.stem) {
            self.of_caller();
        }
    }
}
