// SPDX-License-Identifier: BSD-2-Clause

//! How much the cache at libibverbs keeps in each domain, and which of its regions go next.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::ledger::registration::{Id, Kind, Registration};

/// What one protection domain may keep.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) regions: usize,
    pub(crate) bytes: usize,
}

#[derive(Default)]
pub(crate) struct Shared {
    /// Those with no user, by domain. The dead come first, and then the least recently used.
    pub(crate) idle: BTreeSet<(usize, u64, Id)>,
    pub(crate) totals: FxHashMap<usize, Limits>,
}

fn idle_key(id: Id, registration: &Registration) -> Option<(usize, u64, Id)> {
    let Kind::Shared {
        domain, users: 0, ..
    } = registration.kind
    else {
        return None;
    };
    Some((
        domain,
        if registration.is_dead {
            1
        } else {
            registration.used_at + 1
        },
        id,
    ))
}

impl Shared {
    pub(crate) fn list(&mut self, id: Id, registration: &Registration) {
        if let Some(key) = idle_key(id, registration) {
            self.idle.insert(key);
        }
    }

    pub(crate) fn unlist(&mut self, id: Id, registration: &Registration) {
        if let Some(key) = idle_key(id, registration) {
            self.idle.remove(&key);
        }
    }

    pub(crate) fn add(&mut self, domain: usize, bytes: usize) {
        let total = self.totals.entry(domain).or_default();
        (total.regions, total.bytes) = (total.regions + 1, total.bytes.wrapping_add(bytes));
    }

    pub(crate) fn subtract(&mut self, domain: usize, bytes: usize) {
        let total = self.totals.entry(domain).or_default();
        (total.regions, total.bytes) = (total.regions - 1, total.bytes.wrapping_sub(bytes));
        if total.regions == 0 {
            self.totals.remove(&domain);
        }
    }
}
