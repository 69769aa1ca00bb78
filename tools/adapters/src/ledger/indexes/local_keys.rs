// SPDX-License-Identifier: BSD-2-Clause

//! The registrations that no adapter serves, by their local keys, and their substitutes.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ledger::registration::{Id, Pin};

/// A stale registration, pages that work has used of it, and the region that stood in for those.
pub(crate) type Substitute = (Id, usize, usize, usize);

#[derive(Default)]
pub(crate) struct Keys {
    /// By device and local key.
    pub(crate) known: FxHashMap<(usize, u32), Id>,
    /// Those that have been reported, and not since been found unchanged.
    pub(crate) doubted: FxHashSet<Id>,
    pub(crate) substitutes: BTreeSet<Substitute>,
    /// How many substitutes each region serves.
    uses: FxHashMap<usize, usize>,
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
        for substitute in self.substitutes_of(id) {
            self.retire(substitute);
        }
    }

    pub(crate) fn substitutes_of(&self, id: Id) -> Vec<Substitute> {
        let all = (id, 0, 0, 0)..=(id, usize::MAX, usize::MAX, usize::MAX);
        self.substitutes.range(all).copied().collect()
    }

    pub(crate) fn add_substitute(&mut self, substitute: Substitute) {
        if self.substitutes.insert(substitute) {
            *self.uses.entry(substitute.3).or_default() += 1;
        }
    }

    pub(crate) fn retire(&mut self, substitute: Substitute) {
        self.substitutes.remove(&substitute);
        let region = substitute.3;
        match self.uses.remove(&region) {
            Some(uses @ 2..) => _ = self.uses.insert(region, uses - 1),
            _ => self.spent.push(region),
        }
    }
}
