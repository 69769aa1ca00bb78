// SPDX-License-Identifier: BSD-2-Clause

//! The books of the cache at libibverbs: which regions it has, who uses them, and which go next.

use std::ops::Range;

use slotmap::Key;
use ummunotify::Access;

use super::{
    Ledger,
    indexes::idle::Limits,
    registration::{Id, Kind, Registration},
};
use crate::process::memory::covers;

/// The flags that are not rights: the optional ones, and `IBV_ACCESS_ON_DEMAND`.
pub(crate) const MODES: u32 = Access::OPTIONAL.bits() | (1 << 6);

impl Registration {
    /// Its rights, if it is a live region of the domain's cache with these modes.
    fn rights_in(&self, wanted_domain: usize, wanted: u32) -> Option<u32> {
        let Kind::Shared { domain, access, .. } = self.kind else {
            return None;
        };
        let is_alike = domain == wanted_domain && (access ^ wanted) & MODES == 0;
        (is_alike && !self.is_dead && self.pin.is_some()).then_some(access)
    }
}

impl Ledger {
    fn add_users(&mut self, id: Id, more: isize) {
        self.change(id, |registration| {
            if let Kind::Shared { users, .. } = &mut registration.kind {
                *users = users.saturating_add_signed(more);
            }
        });
    }

    /// A valid region that serves the request, with one more user.
    pub(crate) fn share(
        &mut self,
        domain: usize,
        range: &Range<usize>,
        access: u32,
        may_be_wider: bool,
    ) -> Option<usize> {
        self.take_in_events();
        let serves = |id: &Id| {
            let it = &self.registrations[*id];
            let rights = it.rights_in(domain, access);
            rights.is_some_and(|it| it & access == access)
                && (it.range == *range || may_be_wider && covers(&it.range, range))
        };
        let id = match may_be_wider {
            true => self.by_range.maybe_covering(range).find(serves),
            false => self.by_range.maybe_equal(range).find(serves),
        }?;
        self.add_users(id, 1);
        if !self.check(id) {
            self.add_users(id, -1);
            return None;
        }
        Some(self.registrations[id].pin?.region)
    }

    /// Drops what a new region of `pages` makes needless. Returns the rights to give that.
    pub(crate) fn make_way(
        &mut self,
        domain: usize,
        pages: &Range<usize>,
        mut access: u32,
        may_be_wider: bool,
    ) -> u32 {
        for id in self.by_range.maybe_within(pages).collect::<Vec<_>>() {
            let old = &self.registrations[id];
            match old.rights_in(domain, access) {
                Some(rights) if old.range == *pages => access |= rights,
                Some(rights)
                    if may_be_wider && covers(pages, &old.range) && rights & access == rights => {}
                _ => continue,
            }
            self.kill(id);
        }
        access
    }

    /// Whether the region is one of the cache's, which then has one user less. `None` if the ledger
    /// does not know it.
    pub(crate) fn unshare(&mut self, region: usize) -> Option<bool> {
        let is_shared = |id: &Id| matches!(self.registrations[*id].kind, Kind::Shared { .. });
        let id = self.by_pin.get(&region)?.iter().copied().find(is_shared);
        if let Some(id) = id {
            self.add_users(id, -1);
        }
        Some(id.is_some())
    }

    /// Takes out a region with no user, if one is dead or the domain is over its limits. The caller
    /// deregisters it.
    pub(crate) fn take_surplus(&mut self, domain: usize, limits: Limits) -> Option<usize> {
        let all = (domain, 0, Id::null())..(domain + 1, 0, Id::null());
        let id = self.shared.idle.range(all).next()?.2;
        let (registration, total) = (&self.registrations[id], self.shared.totals.get(&domain)?);
        let is_over = total.regions > limits.regions || total.bytes > limits.bytes;
        let region = registration
            .pin
            .filter(|_| registration.is_dead || is_over)?
            .region;
        self.note_unpin(region);
        Some(region)
    }
}
