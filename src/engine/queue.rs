// SPDX-License-Identifier: GPL-2.0

//! One file's watches and their pending events, as its system calls see them under the spinlock.
//!
//! Nothing here allocates, frees or sleeps.

use super::{
    outbox::{Outbox, Ring},
    recording::hold_on_backlog,
    watch::{Pending, Request, Watch, MAX_FILE_WATCHES},
};
use crate::{
    os::{
        admin,
        error::{Result, EBUSY, EEXIST, EINVAL, ENOENT, ENOSPC},
        index::{Entry, Group, Item, Lane},
    },
    protocol::{
        event::{Event, Kind},
        status,
    },
};

/// What `read()` returns next.
#[derive(Clone, Copy)]
pub(crate) enum Delivery {
    Event(Event),
    Last(u64),
}

pub(super) struct Queue<'a>(pub(super) Group<'a, Outbox, Watch>);

impl Queue<'_> {
    pub(super) fn outbox(&mut self) -> &mut Outbox {
        self.0.value()
    }

    /// Takes the ring out of `ring`, unless the file has one. Watches armed later go to `lane`.
    pub(super) fn adopt_ring(&mut self, ring: &mut Option<Ring>, lane: Lane) -> Result {
        let outbox = self.outbox();
        if outbox.ring.is_some() {
            return Err(EBUSY);
        }
        (outbox.ring, outbox.lane) = (ring.take(), lane);
        self.show_backlog();
        Ok(())
    }

    /// Takes the watch out of `item` and arms it. On failure it stays there, for the caller to
    /// free after unlocking.
    pub(super) fn add(&mut self, item: &mut Option<Item<Watch>>) -> Result {
        if self.watches() >= MAX_FILE_WATCHES as usize {
            return Err(ENOSPC);
        }
        let inserted = self.0.insert(item.take().ok_or(EINVAL)?);
        let mut entry = inserted.map_err(|refused| {
            *item = Some(refused);
            EEXIST
        })?;
        go_live(&mut entry);
        Ok(())
    }

    /// Makes a new watch of the one with the request's cookie, under the next cookie. Returns the
    /// status slot, which they share.
    #[inline]
    pub(super) fn renew(&mut self, request: Request, token: u64) -> Result<u32> {
        let mut entry = self.0.get(request.cookie).ok_or(ENOENT)?;
        let (outbox, watch) = entry.values();
        let slot = watch.status_slot();
        let slot = slot.filter(|_| outbox.seals.get(request.cookie).is_none());
        let slot = slot.ok_or(EINVAL)?;
        entry.renew(request.span)?;
        *entry.values().1 = Watch::new(request.kind, token, slot);
        go_live(&mut entry);
        self.show_backlog();
        Ok(slot)
    }

    /// Removes a watch and its backlog entry. The caller frees it after unlocking.
    pub(super) fn remove(&mut self, cookie: u64) -> Option<Item<Watch>> {
        let mut item = self.0.get(cookie)?.remove();
        if let Some(word) = self.outbox().status_word(item.value()) {
            status::invalidate(word);
        }
        self.show_backlog();
        Some(item)
    }

    /// The lowest cookie in use that is not below `least`.
    pub(super) fn first_cookie(&self, least: u64) -> Option<u64> {
        self.0.first_key(least)
    }

    /// Moves a watch that was armed before [`Self::adopt_ring`] to the file's lane.
    pub(super) fn change_lane(&mut self, cookie: u64) {
        let lane = self.outbox().lane;
        if let Some(mut entry) = self.0.get(cookie).filter(|entry| entry.lane().is_some()) {
            entry.disarm();
            entry.arm(lane);
        }
    }

    /// Takes what `read()` returns next off the queue, and re-arms its watch.
    pub(super) fn take(&mut self) -> Option<Delivery> {
        let event = self.outbox().ring.as_mut().and_then(Ring::pop);
        match event.or_else(|| self.take_from_backlog()) {
            Some(event) => Some(Delivery::Event(event)),
            None => self.outbox().counter.take_last().map(Delivery::Last),
        }
    }

    fn take_from_backlog(&mut self) -> Option<Event> {
        let mut entry = self.0.front()?;
        let cookie = entry.key();
        entry.dequeue();
        let (outbox, watch) = entry.values();
        let (lane, token, pending) = (outbox.lane, watch.token, watch.pending);
        watch.pending = Pending::Nowhere;
        if watch.kind() != Kind::OneShot {
            entry.arm(lane);
        }
        self.show_backlog();
        let Pending::Backlog(report) = pending else {
            return None;
        };
        Some(Event {
            cookie,
            token,
            report,
        })
    }

    /// Undoes [`Self::take`] for a delivery that could not be copied out.
    pub(super) fn put_back(&mut self, delivery: Delivery) {
        match delivery {
            Delivery::Last(_) => self.outbox().counter.owe_last(),
            Delivery::Event(event) => self.put_back_event(event),
        }
        let outbox = self.outbox();
        // Another reader took the LAST meanwhile, and thinks that it is up to date.
        if !outbox.counter.last_owed() {
            outbox.advance_counter();
        }
        outbox.wake();
    }

    /// If its watch still exists, the event goes to the backlog, where a repeated `read()` finds it
    /// on either route.
    fn put_back_event(&mut self, event: Event) {
        let Some(mut entry) = self.0.get(event.cookie) else {
            return;
        };
        let watched = entry.span();
        let (_, watch) = entry.values();
        if watch.token != event.token {
            return;
        }
        let report = match watch.pending {
            Pending::Backlog(later) => event.report.merge(later, watch.kind(), watched),
            _ => event.report,
        };
        hold_on_backlog(&mut entry, report);
        self.show_backlog();
    }

    /// Tells the reader of all that has been recorded.
    pub(super) fn announce(&mut self) {
        self.show_backlog();
        self.outbox().advance_counter();
        self.outbox().wake();
    }

    pub(super) fn consumer_mapped(&mut self) {
        if let Some(ring) = &mut self.outbox().ring {
            ring.consumer_mapped();
        }
    }

    /// Records that the mapping left unconsumed go to `read()`, which then owes a LAST.
    pub(super) fn consumer_unmapped(&mut self) {
        let outbox = self.outbox();
        if let Some(ring) = &mut outbox.ring {
            ring.consumer_unmapped();
            if !ring.is_mapped() && ring.unconsumed() != 0 {
                outbox.counter.owe_last();
            }
        }
        if self.is_readable() {
            self.outbox().wake();
        }
    }

    /// A consumer of the mapping takes no LAST events, so for it only real events count.
    pub(super) fn is_readable(&mut self) -> bool {
        if self.outbox().ring.as_ref().is_some_and(Ring::is_mapped) {
            self.pending() != 0
        } else {
            self.outbox().counter.last_owed()
        }
    }

    pub(super) fn watches(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has_retired_watch(&mut self) -> bool {
        let cookie = self.outbox().retired();
        cookie != 0 && self.0.get(cookie).is_some()
    }

    pub(super) fn backlog(&self) -> usize {
        self.0.queued()
    }

    pub(super) fn pending(&mut self) -> u64 {
        self.backlog() as u64 + self.outbox().ring.as_mut().map_or(0, Ring::unconsumed)
    }

    fn show_backlog(&mut self) {
        let waiting = self.backlog() != 0;
        if let Some(ring) = &self.outbox().ring {
            ring.set_backlog(waiting);
        }
    }
}

#[inline(always)]
fn go_live(entry: &mut Entry<'_, Outbox, Watch>) {
    let (outbox, watch) = entry.values();
    if let Some(word) = outbox.status_word(watch) {
        status::validate(word, watch.token);
    }
    let lane = outbox.lane;
    entry.arm(lane);
    admin::note_watch(entry.key(), entry.span());
}
