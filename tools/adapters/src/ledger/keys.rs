// SPDX-License-Identifier: BSD-2-Clause

//! What the ledger knows of work that is posted with the key of a registration that has no adapter.

use std::{collections::BTreeSet, ops::Range};

use super::{
    Ledger,
    registration::{Finding, Id, Kind, Pin, Registration},
};

/// A piece of work that is being posted with one of these keys.
pub(crate) struct Use {
    pub(crate) id: Id,
    pub(crate) pin: Pin,
    pub(crate) range: Range<usize>,
    /// That of the whole registration.
    pub(crate) whole: Range<usize>,
    pub(crate) is_renewable: bool,
    pub(crate) finding: Option<Finding>,
}

impl Ledger {
    /// `None` if the key is not one of these, or there is no way to tell.
    pub(crate) fn examine_key(
        &mut self,
        device: usize,
        key: u32,
        address: u64,
        length: usize,
    ) -> Option<Use> {
        self.take_in_events();
        let id = *self.keys.known.get(&(device, key))?;
        let Registration {
            kind: Kind::Foreign { is_renewable, .. },
            pin: Some(pin),
            range: Range { start, .. },
            ..
        } = self.registrations[id]
        else {
            return None;
        };
        let start = start.wrapping_add(address.wrapping_sub(pin.address_for_keys) as usize);
        let range = start..start.checked_add(length)?;
        let finding = self.examine_hit(id, &range)?;
        let registration = &mut self.registrations[id];
        if registration.reports.is_empty() {
            self.keys.doubted.remove(&id);
        }
        if finding.as_ref().is_some_and(|it| it.is_certain) {
            registration.told = registration.range.clone();
        }
        Some(Use {
            id,
            pin,
            range,
            whole: registration.range.clone(),
            is_renewable,
            finding,
        })
    }

    /// The local key of a registration that has the present pages, in the place of a stale one.
    ///
    /// Nothing tells us when work ends. But once a page that it used has been replaced, a correct
    /// program has done with it. A region goes when that holds for all the work that it has served.
    pub(crate) fn find_substitute(&mut self, stale: Id, pages: &Range<usize>) -> Option<u32> {
        let same = (stale, pages.start, pages.end, 0)..=(stale, pages.start, pages.end, usize::MAX);
        let same: Vec<_> = self.keys.substitutes.range(same).map(|it| it.3).collect();
        if let Some(key) = same.into_iter().find_map(|it| self.key_if_fresh(it, pages)) {
            return Some(key);
        }
        let mut regions = BTreeSet::new();
        for substitute @ (_, start, end, region) in self.keys.substitutes_of(stale) {
            match self.pinned_by(region) {
                Some(id) if self.registrations[id].has_lost(&(start..end)) => {
                    self.keys.retire(substitute)
                }
                _ => _ = regions.insert(region),
            }
        }
        let mut regions = regions.into_iter();
        let (region, key) = regions.find_map(|it| Some((it, self.key_if_fresh(it, pages)?)))?;
        self.add_substitute(stale, pages, region);
        Some(key)
    }

    fn key_if_fresh(&mut self, region: usize, pages: &Range<usize>) -> Option<u32> {
        let id = self.pinned_by(region)?;
        let is_fresh = self.examine_hit(id, pages)?.is_none();
        Some(self.registrations[id].pin.filter(|_| is_fresh)?.local_key)
    }

    fn pinned_by(&self, region: usize) -> Option<Id> {
        self.by_pin.get(&region)?.first().copied()
    }

    pub(crate) fn add_substitute(&mut self, stale: Id, pages: &Range<usize>, region: usize) {
        self.keys
            .add_substitute((stale, pages.start, pages.end, region));
    }

    /// The runtime is about to register the region anew, so its old pages are no fault. Returns its
    /// pin, if it was one of these.
    pub(crate) fn excuse(&mut self, region: usize) -> Option<Pin> {
        let id = self.pinned_by(region)?;
        let registration = &mut self.registrations[id];
        let Kind::Foreign { may_linger, .. } = &mut registration.kind else {
            return None;
        };
        *may_linger = true;
        registration.pin
    }

    /// The caller deregisters it.
    pub(crate) fn take_spent_substitute(&mut self) -> Option<usize> {
        let region = self.keys.spent.pop()?;
        self.note_unpin(region);
        Some(region)
    }
}
