// SPDX-License-Identifier: BSD-2-Clause

//! The registrations that no adapter serves, by their local keys, and their substitutes.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ledger::registration::{Id, Pin};

/// A stale registration, the pages for which another stands in, and that other's region.
pub(crate) type Substitute = (Id, usize, usize, usize);

#[derive(Default)]
pub(crate) struct Keys {
    /// By device and local key.
    pub(crate) known: FxHashMap<(usize, u32), Id>,
    /// Those that have been reported, and not since been found unchanged.
    pub(crate) doubted: FxHashSet<Id>,
    pub(crate) substitutes: BTreeSet<Substitute>,
    /// The regions of substitutes that nothing can be using.
    pub(crate) spent: Vec<usize>,
}

impl Keys {
    pub(crate) fn is_calm(&self) -> bool {
        self.doubted.is_empty()
    }

    pub(crate) fn add(&mut self, id: Id, pin: &Pin) {
        self.known.insert((pin.device, pin.local_key), id);
    }

    pub(crate) fn doubt(&mut self, id: Id) {
        self.doubted.insert(id);
    }

    pub(crate) fn remove(&mut self, id: Id, pin: &Pin) {
        if self.known.get(&(pin.device, pin.local_key)) == Some(&id) {
            self.known.remove(&(pin.device, pin.local_key));
        }
        self.doubted.remove(&id);
        let all = (id, 0, 0, 0)..=(id, usize::MAX, usize::MAX, usize::MAX);
        while let Some(substitute) = self.substitutes.range(all.clone()).next().copied() {
            self.retire(substitute);
        }
    }

    pub(crate) fn retire(&mut self, substitute: Substitute) {
        self.substitutes.remove(&substitute);
        self.spent.push(substitute.3);
    }
}
