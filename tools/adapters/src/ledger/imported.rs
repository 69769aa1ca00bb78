// SPDX-License-Identifier: BSD-2-Clause

//! libfabric's cache, which knows a registration only by its range.

use std::ops::Range;

use ummunotify::Result;

use super::{
    Ledger,
    registration::{Id, Kind, Place},
    stack::Stack,
};
use crate::process::{memory::covers, this_thread};

impl Ledger {
    fn cached_imports(&self, range: &Range<usize>) -> Vec<Id> {
        let is_cached = |id: &Id| {
            let it = &self.registrations[*id];
            it.kind == Kind::Imported && it.range == *range && it.place != Place::Outside
        };
        self.by_range.maybe_equal(range).filter(is_cached).collect()
    }

    /// Two domains can share a range. So an entry is valid only if every registration of its range
    /// is.
    pub(crate) fn check_imported(&mut self, range: &Range<usize>) -> bool {
        let cached = self.cached_imports(range);
        !cached.is_empty() && cached.into_iter().all(|id| self.check(id))
    }

    /// libfabric wants to cache what this thread has just pinned. Says whether it may, or `None` if
    /// we saw no such pin.
    pub(crate) fn admit_imported(&mut self, range: &Range<usize>) -> Option<bool> {
        let id = self.by_maker.remove(&(this_thread(), Stack::Libfabric))?;
        let registration = Some(&self.registrations[id]).filter(|it| it.range == *range)?;
        let is_valid = registration.is_valid();
        if is_valid {
            self.set_place(id, Place::Inside);
        }
        Some(is_valid)
    }

    /// Watches what libfabric has pinned without libibverbs. Beyond `most` of those, another is
    /// evicted, since libfabric may have dropped it long ago.
    pub(crate) fn admit_unseen(&mut self, range: &Range<usize>, most: usize) -> Result<()> {
        let is_as_good = |id: &Id| {
            let it = &self.registrations[*id];
            it.has_unseen_pin && it.is_valid()
        };
        if self.cached_imports(range).iter().any(is_as_good) {
            return Ok(());
        }
        let (id, watched) = self.begin(
            Stack::Libfabric,
            Kind::Imported,
            range.clone(),
            Place::Outside,
        );
        if watched.is_err() {
            self.end(id);
            return watched;
        }
        self.finish(id, Place::Inside);
        let registration = &mut self.registrations[id];
        registration.has_unseen_pin = true;
        if registration.wants_seal {
            registration.seal();
        }
        self.unseen.push_back(id);
        // Two steps for each one that is added keep the queue in step with what is left.
        for _ in 0..2 {
            let oldest = self.unseen.pop_front();
            match oldest.filter(|id| self.registrations.get(*id).is_some_and(|it| !it.is_dead)) {
                Some(id) if self.unseen.len() >= most => self.kill(id),
                Some(id) => self.unseen.push_back(id),
                None => {}
            }
        }
        Ok(())
    }

    /// libfabric has no cache left.
    pub(crate) fn end_unseen(&mut self) {
        let unseen = self.registrations.iter().filter(|it| it.1.has_unseen_pin);
        for id in unseen.map(|it| it.0).collect::<Vec<_>>() {
            self.end(id);
        }
    }

    /// For an audit: the registration that has this key and covers the range, unless it has been
    /// pinned or judged after `since`.
    pub(crate) fn imported_with_key(
        &self,
        key: u64,
        range: &Range<usize>,
        since: u64,
    ) -> Option<Id> {
        self.by_range.maybe_covering(range).find(|id| {
            let it = &self.registrations[*id];
            let has_key = it.pin.is_some_and(|pin| u64::from(pin.remote_key) == key);
            it.kind == Kind::Imported && has_key && covers(&it.range, range) && it.used_at <= since
        })
    }
}
