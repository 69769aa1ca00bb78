// SPDX-License-Identifier: GPL-2.0

//! All that one open file owns, and what its system calls can do with it.

pub(crate) use super::monitor::Monitor;
use super::{
    limits::{Limits, Ticket, Users},
    queue::{Delivery, Ring, Tally},
    tables::Tables,
    watch::{Watch, WATCH_BYTES},
};
use crate::{
    os::{
        error::{Result, EAGAIN, EBUSY, EINTR, ENOENT, ENXIO, ERESTARTNOINTR},
        index::Item,
        interface::{Opener, Readiness, SharedPage, SpaceId},
        Arc, Array, Notifier, SetOnce, Waiters, Word64, PAGE_SIZE,
    },
    protocol::{
        event::{Event, Kind, Span},
        status::Tokens,
        words::Word,
    },
};

/// The most watches that are added or removed in one hold of the locks.
pub(crate) const CHUNK: usize = 16;

/// A watch that a caller asks for.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) cookie: u64,
    pub(crate) span: Span,
    pub(crate) kind: Kind,
}

/// A file's state at one moment.
pub(crate) struct Statistics {
    pub(crate) watches: u64,
    pub(crate) pending: u64,
    pub(crate) backlog: u64,
    pub(crate) ring_slots: u64,
    pub(crate) counter: u64,
    pub(crate) tally: Tally,
    pub(crate) bytes: u64,
    pub(crate) dead: bool,
}

pub(crate) struct Watcher {
    monitor: Notifier<Monitor>,
    /// Set by `SETUP`, under the queue's lock.
    tables: SetOnce<Arc<Tables>>,
    tokens: Tokens<Word64>,
    ticket: Ticket,
}

impl Watcher {
    /// The watcher belongs to the caller's address space.
    pub(crate) fn new(users: &Arc<Users>, opener: Opener, waiters: Waiters) -> Result<Self> {
        let ticket = Ticket::new(users, opener)?;
        // Any signal stops a registration. Callers of `open` do not expect to retry.
        let monitor = Notifier::new(Monitor::new(waiters)?).map_err(|error| match error {
            EINTR => ERESTARTNOINTR,
            other => other,
        })?;
        Ok(Self {
            monitor,
            tables: SetOnce::new(),
            tokens: Tokens::new(),
            ticket,
        })
    }

    pub(crate) fn space(&self) -> SpaceId {
        self.monitor.space()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.ticket.limits()
    }

    /// Fails with `ENXIO` before [`Self::set_up`].
    pub(crate) fn tables(&self) -> Result<&Tables> {
        self.tables.as_ref().map(|tables| &**tables).ok_or(ENXIO)
    }

    pub(crate) fn counter_page(&self, index: usize) -> Option<SharedPage<'_>> {
        self.monitor.counter_page.page(index)
    }

    /// Gives the file its ring and status table. If `reply` fails, the file stays as it was.
    pub(crate) fn set_up(
        &self,
        ring_slots: usize,
        wants_protection: bool,
        reply: impl FnOnce() -> Result,
    ) -> Result {
        if self.tables.as_ref().is_some() {
            return Err(EBUSY);
        }
        let tables = Tables::new(ring_slots, self.ticket.quotas.clone())?;
        let copies = Array::new(ring_slots, Event::default)?;
        let mut ring = Some(Ring::new(tables.clone(), copies));
        reply()?;

        let mut queue = self.monitor.queue.lock();
        queue.adopt_ring(&mut ring)?;
        self.monitor.wants_protection.store(wants_protection.into());
        self.tables.populate(tables);
        Ok(())
    }

    /// Adds a classic watch.
    pub(crate) fn add_region(&self, cookie: u64, span: Span) -> Result {
        let watch = Watch::new(Kind::Classic, self.tokens.issue(), 0);
        let item = Item::new(cookie, span, watch)?;
        self.ticket.quotas.watches.take(1)?;
        self.go_live(&mut [Some(item)], &mut 0)
    }

    /// Adds an extended watch for each of up to [`CHUNK`] entries, and counts them in `done`.
    ///
    /// `note` gives an entry its status index and token, and `announce` gets the entries that have
    /// them. Only then do the watches go live, so a failure never has to take a live one back.
    pub(crate) fn add<T>(
        &self,
        entries: &mut [T],
        request: impl Fn(&T) -> Result<Request>,
        note: impl Fn(&mut T, u32, u64),
        announce: impl FnOnce(&[T]) -> Result,
        done: &mut u32,
    ) -> Result {
        let tables = self.tables()?;
        let quota = &self.ticket.quotas.watches;
        let mut items = [const { None }; CHUNK];
        let mut made = 0;
        let mut free = tables.status.free_slots.lock();
        let stopped = entries
            .iter_mut()
            .zip(&mut items)
            .try_for_each(|(entry, item)| {
                let Request { cookie, span, kind } = request(entry)?;
                quota.take(1)?;
                let slot = tables.status.take_slot(&mut free, &tables.charge);
                let slot = slot.inspect_err(|_| quota.give(1))?;
                let token = self.tokens.issue();
                let watch = Item::new(cookie, span, Watch::new(kind, token, slot));
                *item = Some(watch.inspect_err(|_| {
                    tables.status.give_slot(&mut free, slot);
                    quota.give(1);
                })?);
                note(entry, slot, token);
                made += 1;
                Ok(())
            });
        drop(free);

        let items = items.get_mut(..made).unwrap_or_default();
        announce(entries.get(..made).unwrap_or_default()).inspect_err(|_| self.discard(items))?;
        self.go_live(items, done).and(stopped)
    }

    /// Removes up to [`CHUNK`] watches, and counts them in `done`.
    pub(crate) fn remove(&self, cookies: &[u64], done: &mut u32) -> Result {
        let mut items = [const { None }; CHUNK];
        let items = items.get_mut(..cookies.len()).unwrap_or_default();
        let mut queue = self.monitor.queue.lock();
        let stopped = cookies
            .iter()
            .zip(&mut *items)
            .try_for_each(|(cookie, item)| {
                *item = Some(queue.remove(*cookie).ok_or(ENOENT)?);
                *done += 1;
                Ok(())
            });
        drop(queue);
        self.discard(items);
        stopped
    }

    /// Takes what `read()` returns next. Fails with `EAGAIN` if there is nothing to wait for it.
    pub(crate) fn take(&self, may_wait: bool) -> Result<Delivery> {
        let mut queue = self.monitor.queue.lock();
        loop {
            if let Some(delivery) = queue.take() {
                return Ok(delivery);
            }
            if !may_wait {
                return Err(EAGAIN);
            }
            self.monitor.waiters.wait(&mut queue)?;
        }
    }

    /// Undoes [`Self::take`] for a delivery that could not be copied out.
    pub(crate) fn put_back(&self, delivery: Delivery) {
        self.monitor.put_back(delivery);
    }

    pub(crate) fn counter(&self) -> u64 {
        self.monitor.queue.lock().counter.value()
    }

    pub(crate) fn readiness(&self) -> Readiness {
        let mut queue = self.monitor.queue.lock();
        if queue.dead {
            Readiness::HungUp
        } else if queue.is_readable() {
            Readiness::Readable
        } else {
            Readiness::Idle
        }
    }

    pub(crate) fn consumer_mapped(&self) {
        self.monitor.queue.lock().consumer_mapped();
    }

    pub(crate) fn consumer_unmapped(&self) {
        let mut queue = self.monitor.queue.lock();
        queue.consumer_unmapped();
        if queue.is_readable() {
            self.monitor.wake(queue);
        }
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let tables = self.tables.as_ref();
        let pages = 1 + tables.map_or(0, |tables| tables.charge.pages());
        let mut queue = self.monitor.queue.lock();
        Statistics {
            watches: queue.watches() as u64,
            pending: queue.pending(),
            backlog: queue.backlog() as u64,
            ring_slots: tables.map_or(0, |tables| tables.ring.slots()) as u64,
            counter: queue.counter.value(),
            tally: queue.tally,
            bytes: (queue.watches() * WATCH_BYTES + pages * PAGE_SIZE) as u64,
            dead: queue.dead,
        }
    }

    /// Arms watches that are paid for, and counts them in `done`. From the first failure on it
    /// discards them.
    fn go_live(&self, items: &mut [Option<Item<Watch>>], done: &mut u32) -> Result {
        let mut queue = self.monitor.queue.lock();
        let added = items.iter_mut().try_for_each(|item| {
            queue.add(item)?;
            *done += 1;
            Ok(())
        });
        drop(queue);
        added.inspect_err(|_| self.discard(items))
    }

    /// Frees watches, and gives back their status slots and their share of the quota.
    fn discard(&self, items: &mut [Option<Item<Watch>>]) {
        let table = self.tables.as_ref().map(|tables| &tables.status);
        let mut status = table.map(|table| (table, table.free_slots.lock()));
        let mut count = 0;
        for mut item in items.iter_mut().filter_map(Option::take) {
            if let (Some((table, free)), Some(slot)) = (&mut status, item.value().status_slot()) {
                table.give_slot(free, slot);
            }
            count += 1;
        }
        self.ticket.quotas.watches.give(count);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let watches = self.monitor.queue.lock().watches();
        self.ticket.quotas.watches.give(watches);
    }
}
