// SPDX-License-Identifier: BSD-2-Clause

//! What the ledger knows of work that is posted with the key of a registration that has no adapter.

use std::ops::Range;

use super::{
    Ledger,
    registration::{Finding, Id, Kind, Pin, Registration},
};

/// A piece of work that is being posted with one of these keys.
pub(crate) struct Use {
    pub(crate) id: Id,
    pub(crate) pin: Pin,
    pub(crate) range: Range<usize>,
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
            is_renewable,
            finding,
        })
    }

    /// The local key of a registration that has the present pages, in the place of a stale one.
    ///
    /// A substitute serves exactly one range of pages. So when any of those is replaced, no
    /// transfer of a correct program is using it, and it can go.
    pub(crate) fn find_substitute(&mut self, stale: Id, pages: &Range<usize>) -> Option<u32> {
        let all = (stale, pages.start, pages.end, 0)..=(stale, pages.start, pages.end, usize::MAX);
        let substitutes = self.keys.substitutes.range(all);
        for substitute in substitutes.copied().collect::<Vec<_>>() {
            let Some(id) = self.pinned_by(substitute.3) else {
                continue;
            };
            match self.examine_hit(id, pages) {
                Some(None) => return Some(self.registrations[id].pin?.local_key),
                Some(Some(finding)) if finding.is_certain => self.keys.retire(substitute),
                _ => {}
            }
        }
        None
    }

    fn pinned_by(&self, region: usize) -> Option<Id> {
        self.by_pin.get(&region)?.first().copied()
    }

    /// The region lasts until the stale registration ends, if not until its own pages go.
    pub(crate) fn add_substitute(&mut self, stale: Id, pages: &Range<usize>, region: usize) {
        self.keys
            .substitutes
            .insert((stale, pages.start, pages.end, region));
    }

    /// The caller deregisters it.
    pub(crate) fn take_spent_substitute(&mut self) -> Option<usize> {
        let region = self.keys.spent.pop()?;
        self.note_unpin(region);
        Some(region)
    }
}
