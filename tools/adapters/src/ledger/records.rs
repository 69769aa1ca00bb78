// SPDX-License-Identifier: BSD-2-Clause

//! How a registration begins, changes and ends.

use std::ops::Range;

use ummunotify::{Causes, Event, Repeat, Result, Watch};

use super::{
    Ledger, brief, gate,
    registration::{Id, Kind, Place, Registration},
    stack::Stack,
    tick,
};
use crate::process::{self, this_thread};

impl Ledger {
    /// Records and watches a registration that this thread is about to pin. One that cannot be
    /// watched is recorded as dead.
    pub(crate) fn begin(
        &mut self,
        stack: Stack,
        kind: Kind,
        range: Range<usize>,
        place: Place,
    ) -> (Id, Result<()>) {
        let registration = Registration {
            stack,
            kind,
            wants_seal: self.seals.wants(&range),
            range: range.clone(),
            place: Place::Outside,
            watch: None,
            pin: None,
            has_unseen_pin: false,
            follows_pages: false,
            pinned_in_chunks: 0,
            maker: this_thread(),
            used_at: tick(),
            is_dead: false,
            is_loss_counted: false,
            may_rewatch: false,
            is_observed: false,
            reports: Vec::new(),
            told: 0..0,
        };
        let id = self.registrations.insert(registration);
        self.by_range.insert(&range, id);
        brief::count_unobserved(stack, &range, 1);
        match kind {
            Kind::Named { name, .. } => {
                self.end_named(name);
                self.by_name.insert(name, id);
            }
            Kind::Shared { domain, .. } => self.shared.add(domain, range.len()),
            Kind::Imported | Kind::Plain | Kind::Foreign { .. } => {}
        }
        if matches!(kind, Kind::Named { .. } | Kind::Imported) {
            self.by_maker.insert((this_thread(), stack), id);
        }
        // An audit vouches for nothing, so it can watch after the pin.
        let mut watched = Ok(());
        if !range.is_empty() && kind.is_cacheable() && !process::is_audited() {
            watched = self.watch(id, Repeat::Once).map(drop);
        }
        self.change(id, |it| {
            (it.place, it.is_dead) = (place, it.watch.is_none())
        });
        (id, watched)
    }

    /// Gives the registration a new watch, and returns any that it had.
    pub(super) fn watch(&mut self, id: Id, repeat: Repeat) -> Result<Option<Watch>> {
        let range = self.registrations[id].range.clone();
        let watch = self.monitor()?.watch(range, repeat)?;
        self.by_watch.insert(watch.id(), id);
        let registration = &mut self.registrations[id];
        let old = registration.watch.replace(watch);
        match &old {
            Some(old) => _ = self.by_watch.remove(&old.id()),
            None if registration.kind != Kind::Plain => registration.counts().watches.add(),
            None => {}
        }
        Ok(old)
    }

    /// All changes of a registration's place, life and users go through this.
    pub(super) fn change(&mut self, id: Id, change: impl FnOnce(&mut Registration)) {
        let Some(was_awaiting) = self
            .registrations
            .get(id)
            .map(Registration::awaits_eviction)
        else {
            return;
        };
        self.count(id, -1);
        change(&mut self.registrations[id]);
        self.count(id, 1);
        let registration = &self.registrations[id];
        if registration.awaits_eviction() && !was_awaiting {
            self.unevicted[registration.stack as usize].push(id);
        }
    }

    /// Adds the registration to the sums that its state belongs in, or with -1 takes it out.
    #[inline]
    fn count(&mut self, id: Id, sign: i8) {
        let registration = &self.registrations[id];
        if registration.shuts_the_gate() {
            let obstacles = &mut self.obstacles[registration.stack as usize];
            *obstacles = obstacles.wrapping_add_signed(sign.into());
            if let (Place::Queued, Kind::Named { name, .. }) =
                (registration.place, registration.kind)
            {
                self.queued = self.queued.wrapping_add_signed(sign.into());
                gate::count_queued(name, sign.into());
            }
        }
        match sign {
            1 => self.shared.list(id, registration),
            _ => self.shared.unlist(id, registration),
        }
    }

    pub(super) fn kill(&mut self, id: Id) {
        self.change(id, |registration| registration.is_dead = true);
    }

    pub(crate) fn end_named(&mut self, name: usize) -> Option<()> {
        self.end(*self.by_name.get(&name)?)
    }

    /// A cache has ended, with whatever it still had.
    pub(crate) fn end_all_in(&mut self, ended: usize) {
        let is_in_it =
            |it: &Registration| matches!(it.kind, Kind::Named { cache, .. } if cache == ended);
        let left = self.registrations.iter().filter(|(_, it)| is_in_it(it));
        for id in left.map(|(id, _)| id).collect::<Vec<_>>() {
            self.end(id);
        }
    }

    pub(crate) fn end(&mut self, id: Id) -> Option<()> {
        self.registrations.get(id)?;
        self.release_windows_on(id);
        self.count(id, -1);
        let registration = self.registrations.remove(id)?;
        self.by_range.remove(&registration.range, id);
        if !registration.is_observed {
            brief::count_unobserved(registration.stack, &registration.range, -1);
        }
        self.stop_awaiting(id, registration.maker, registration.stack);
        match registration.kind {
            Kind::Named { name, .. } => _ = self.by_name.remove(&name),
            Kind::Shared { domain, .. } => self.shared.subtract(domain, registration.range.len()),
            Kind::Imported | Kind::Plain | Kind::Foreign { .. } => {}
        }
        if let Some(watch) = &registration.watch {
            self.by_watch.remove(&watch.id());
        }
        let region = registration.pin?.region;
        let sharers = self.by_pin.get_mut(&region)?;
        sharers.retain(|sharer| *sharer != id);
        if sharers.is_empty() {
            self.by_pin.remove(&region);
        }
        Some(())
    }

    pub(super) fn stop_awaiting(&mut self, id: Id, maker: usize, stack: Stack) {
        if self.by_maker.get(&(maker, stack)) == Some(&id) {
            self.by_maker.remove(&(maker, stack));
        }
    }

    /// Judges what the kernel has reported. What cannot be read keeps the gates shut.
    #[inline]
    pub(super) fn take_in_events(&mut self) {
        if self.monitor.as_ref().is_some_and(|it| it.has_events()) {
            self.drain();
        }
    }

    fn drain(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        if let Some(monitor) = &self.monitor {
            let _ = monitor.drain(&mut events);
        }
        for event in events.drain(..) {
            match self.by_watch.get(&event.id) {
                Some(&id) => self.judge(id, &event),
                None => self.seals.note_late_event(&event),
            }
        }
        self.events = events;
    }

    fn judge(&mut self, id: Id, event: &Event) {
        let registration = &self.registrations[id];
        // A registration that follows its pages ends only with its mapping.
        let is_harmless = registration.follows_pages
            && !registration.is_dead
            && !event.causes.contains(Causes::UNMAPPED);
        if is_harmless && self.watch(id, Repeat::Once).is_ok() {
            return self.registrations[id].counts().kept.add();
        }
        let registration = &mut self.registrations[id];
        let survives = |watch: &Watch| watch.survives(event);
        if !process::is_audited() && registration.holds_pages() && registration.recheck(survives) {
            return;
        }
        if let (Some(watch), false) = (&registration.watch, registration.is_loss_counted) {
            self.seals
                .note_loss(&registration.range, watch, event.causes);
            registration.counts().invalidations.add();
            registration.is_loss_counted = true;
        }
        if registration.is_observed {
            registration.note_report(event);
            self.holds.doubt_windows_on(id, &event.hint);
            if matches!(registration.kind, Kind::Foreign { .. }) {
                self.keys.doubt(id);
            }
        }
        self.kill(id);
    }
}
