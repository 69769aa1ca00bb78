// SPDX-License-Identifier: GPL-2.0

//! All that one open file owns, and what its system calls can do with it.

use super::{
    attachment::Attachment,
    device::Device,
    handful::Handful,
    limits::Quotas,
    outbox::{Ring, Tally, HEARS_PROTECTION, IGNORES_PROTECTION},
    queue::{Delivery, Queue},
    registry::Member,
    tables::Tables,
    walk::STEP,
    watch::{Request, Watch, WATCH_BYTES},
};
use crate::{
    os::{
        error::{Result, EAGAIN, EBUSY, EINVAL, ENOENT, ENXIO, EPERM},
        interface::{MappingLock, Opener, Readiness, SharedPage, SpaceId},
        yield_cpu, AddressSpace, Arc, Array, SetOnce, Waiters, Word64, PAGE_SIZE,
    },
    protocol::{
        event::{Event, Kind, Span},
        status::Tokens,
        words::Word,
    },
};

/// What `SETUP` asks for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Setup {
    pub(crate) ring_slots: usize,
    pub(crate) wants_protection: bool,
    pub(crate) may_retire: bool,
}

/// A file's state at one moment.
#[derive(Default)]
pub(crate) struct Statistics {
    pub(crate) watches: u64,
    pub(crate) seals: u64,
    pub(crate) pending: u64,
    pub(crate) backlog: u64,
    pub(crate) ring_slots: u64,
    pub(crate) counter: u64,
    pub(crate) tally: Tally,
    /// The steps of all walks in the address space.
    pub(crate) steps: u64,
    pub(crate) bytes: u64,
    pub(crate) dead: bool,
}

/// Only callers from the file's own address space may add to it or take from it.
// The fields are dropped in this order, so the user's account outlives all that it paid for.
pub(crate) struct Watcher {
    /// Set by the first use, under the monitor's lock.
    pub(super) attachment: SetOnce<Attachment>,
    /// Set by `SETUP`, under the monitor's lock.
    tables: SetOnce<Arc<Tables>>,
    pub(super) tokens: Tokens<Word64>,
    waiters: Waiters,
    owner: AddressSpace,
    pub(super) quotas: Member<Quotas>,
    device: Arc<Device>,
}

impl Watcher {
    /// The watcher belongs to the caller's address space.
    ///
    /// No other misc device can be opened meanwhile. So this takes no lock that can sleep, and
    /// charges nothing to the caller's cgroup, whose reclaim a user can make slow.
    pub(crate) fn new(device: &Arc<Device>, opener: Opener, waiters: Waiters) -> Result<Self> {
        Ok(Self {
            attachment: SetOnce::new(),
            tables: SetOnce::new(),
            tokens: Tokens::new(),
            waiters,
            owner: AddressSpace::current().ok_or(EPERM)?,
            quotas: device.admit(opener)?,
            device: device.clone(),
        })
    }

    /// Makes the file listen to its address space, if it does not yet.
    pub(crate) fn attach(&self, held: Option<&MappingLock>) -> Result {
        self.attached(held).map(drop)
    }

    #[inline]
    fn attached(&self, held: Option<&MappingLock>) -> Result<&Attachment> {
        self.attachment
            .as_ref()
            .map_or_else(|| self.attach_now(held), Ok)
    }

    #[cold]
    fn attach_now(&self, held: Option<&MappingLock>) -> Result<&Attachment> {
        let monitor = self.device.monitor(&self.quotas, self.space(), held)?;
        let shared = monitor.share();
        let mut made = Some(Attachment::new(monitor, self.waiters.clone())?);
        // Threads that race here have the same monitor. The loser's attachment is dropped below.
        let lock = shared.peek();
        if let Some(first) = made.take_if(|_| self.attachment.as_ref().is_none()) {
            self.attachment.populate(first);
        }
        drop(lock);
        self.attachment.as_ref().ok_or(EINVAL)
    }

    pub(crate) fn space(&self) -> SpaceId {
        self.owner.id()
    }

    /// Fails with `ENXIO` before [`Self::set_up`].
    pub(crate) fn tables(&self) -> Result<&Tables> {
        self.tables.as_ref().map(|tables| &**tables).ok_or(ENXIO)
    }

    pub(crate) fn counter_page(&self, index: usize) -> Option<SharedPage<'_>> {
        self.attachment.as_ref()?.counter_page.page(index)
    }

    /// Gives the file its ring and status table. If `reply` fails, the file stays as it was.
    pub(crate) fn set_up(&self, setup: Setup, reply: impl FnOnce() -> Result) -> Result {
        let (ring_slots, wants_protection) = (setup.ring_slots, setup.wants_protection);
        if self.tables.as_ref().is_some() {
            return Err(EBUSY);
        }
        let attachment = self.attached(None)?;
        let tables = Tables::new(ring_slots, self.quotas.share())?;
        let mut ring = Some(Ring::new(
            tables.clone(),
            Array::new(ring_slots, Event::default)?,
        ));
        reply()?;

        let lane = if wants_protection {
            HEARS_PROTECTION
        } else {
            IGNORES_PROTECTION
        };
        attachment.change(|mut queue| {
            queue.adopt_ring(&mut ring, lane)?;
            queue.outbox().may_retire = setup.may_retire;
            self.tables.populate(tables.clone());
            Ok(())
        })?;
        if wants_protection {
            attachment.monitor.protection_wanted.store(1);
            self.for_each_cookie(attachment, |queue, _, cookie| queue.change_lane(cookie));
        }
        Ok(())
    }

    /// Adds a classic watch.
    pub(crate) fn add_region(&self, cookie: u64, span: Span) -> Result {
        let attachment = self.attached(None)?;
        let mut made = self.handful();
        made.make(
            cookie,
            span,
            Watch::new(Kind::Classic, self.tokens.issue(), 0),
        )?;
        attachment.change(|mut queue| made.put_into(&mut queue, &mut 0))
    }

    /// Adds an extended watch for each of up to [`STEP`] entries, and counts them in `done`.
    ///
    /// `note` gives an entry its status index and token, and `announce` gets the entries that have
    /// them. Only then do the watches go live, so a failure never has to take a live one back.
    #[inline]
    pub(crate) fn add<T>(
        &self,
        entries: &mut [T],
        request: impl Fn(&T) -> Result<Request>,
        note: impl Fn(&mut T, u32, u64),
        announce: impl FnOnce(&[T]) -> Result,
        done: &mut u32,
    ) -> Result {
        let Tables { status, charge, .. } = self.tables()?;
        let mut made = self.handful();
        let mut free = status.free_slots.lock();
        let stopped = entries.iter_mut().try_for_each(|entry| {
            let Request { cookie, span, kind } = request(entry)?;
            let slot = status.take_slot(&mut free, charge)?;
            let token = self.tokens.issue();
            made.make(cookie, span, Watch::new(kind, token, slot))
                .inspect_err(|_| status.give_slot(&mut free, slot))?;
            note(entry, slot, token);
            Ok(())
        });
        drop(free);

        announce(entries.get(..made.len()).unwrap_or_default())?;
        self.attached(None)?
            .change(|mut queue| made.put_into(&mut queue, done))
            .and(stopped)
    }

    /// Ends the watch with the request's cookie, and makes one with the next cookie in its place.
    /// Returns the status index and the token.
    #[inline]
    pub(crate) fn renew(&self, request: Request) -> Result<(u32, u64)> {
        let (attachment, token) = (self.attachment.as_ref().ok_or(ENOENT)?, self.tokens.issue());
        attachment.change(|mut queue| Ok((queue.renew(request, token)?, token)))
    }

    /// Removes up to [`STEP`] watches, and counts them in `done`.
    pub(crate) fn remove(&self, cookies: &[u64], done: &mut u32) -> Result {
        let mut removed = self.handful();
        self.attachment.as_ref().ok_or(ENOENT)?.change(|mut queue| {
            cookies.iter().try_for_each(|cookie| {
                removed.take_from(&mut queue, *cookie)?;
                *done += 1;
                Ok(())
            })
        })
    }

    /// Takes what `read()` returns next. Fails with `EAGAIN` if it would have to wait, and may not.
    pub(crate) fn take(&self, may_wait: bool) -> Result<Delivery> {
        let attachment = match may_wait {
            true => self.attached(None)?,
            false => self.attachment.as_ref().ok_or(EAGAIN)?,
        };
        let mut woken = None;
        loop {
            let mut watches = attachment.monitor.lock();
            let mut queue = attachment.queue(&mut watches)?;
            let taken = match woken {
                Some(Err(interrupted)) => Err(interrupted),
                _ => queue.take().ok_or(EAGAIN),
            };
            if may_wait && matches!(taken, Err(EAGAIN)) {
                woken = Some(self.waiters.wait(watches));
                continue;
            }
            // Only one reader is woken at a time, and it wakes the next if there is more to read.
            if woken.is_some() && (queue.backlog() != 0 || queue.outbox().counter.last_owed()) {
                self.waiters.wake_reader();
            }
            return taken;
        }
    }

    /// Undoes [`Self::take`] for a delivery that could not be copied out.
    pub(crate) fn put_back(&self, delivery: Delivery) -> Result {
        self.attached(None)?.change(|mut queue| {
            queue.put_back(delivery);
            Ok(())
        })
    }

    pub(crate) fn readiness(&self) -> Readiness {
        match self.peek(|mut queue| (queue.outbox().dead, queue.is_readable())) {
            Some((true, _)) => Readiness::HungUp,
            Some((false, true)) => Readiness::Readable,
            None if !self.owner.is_alive() => Readiness::HungUp,
            _ => Readiness::Idle,
        }
    }

    pub(crate) fn consumer_mapped(&self) {
        self.peek(|mut queue| queue.consumer_mapped());
    }

    pub(crate) fn consumer_unmapped(&self) {
        self.peek(|mut queue| queue.consumer_unmapped());
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let tables = self.tables.as_ref();
        let pages = 1 + tables.map_or(0, |tables| tables.charge.pages());
        let steps = self
            .attachment
            .as_ref()
            .map_or(0, |attachment| attachment.monitor.peek().steps);
        let attached = self.peek(|mut queue| Statistics {
            watches: queue.watches() as u64 - u64::from(queue.has_retired_watch()),
            seals: queue.outbox().seals.len() as u64,
            pending: queue.pending(),
            backlog: queue.backlog() as u64,
            ring_slots: tables.map_or(0, |tables| tables.ring.slots()) as u64,
            counter: queue.outbox().counter.value(),
            tally: queue.outbox().tally,
            steps,
            bytes: (queue.watches() * WATCH_BYTES
                + (pages + queue.outbox().seals.charged_pages) * PAGE_SIZE)
                as u64,
            dead: queue.outbox().dead,
        });
        // A file that was never used hears of nothing, but can see that its address space is gone.
        let dead = !self.owner.is_alive();
        attached.unwrap_or(Statistics {
            counter: dead.into(),
            dead,
            ..Default::default()
        })
    }

    fn peek<T>(&self, look: impl FnOnce(Queue<'_>) -> T) -> Option<T> {
        self.attachment.as_ref()?.peek(look)
    }

    #[inline]
    fn handful(&self) -> Handful<'_> {
        Handful::new(&self.quotas.watches, &self.tables)
    }

    /// Goes through the watches a step at a time. `visit` may move its watch into the handful.
    fn for_each_cookie(
        &self,
        attachment: &Attachment,
        visit: impl Fn(&mut Queue<'_>, &mut Handful<'_>, u64),
    ) {
        let mut next = Some(0);
        while let Some(mut least) = next {
            let mut removed = self.handful();
            let step = attachment.change(|mut queue| {
                for _ in 0..STEP {
                    let cookie = queue.first_cookie(least).ok_or(ENOENT)?;
                    visit(&mut queue, &mut removed, cookie);
                    least = cookie.checked_add(1).ok_or(ENOENT)?;
                }
                Ok(least)
            });
            next = step.ok();
            yield_cpu();
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(attachment) = self.attachment.as_ref() {
            self.for_each_cookie(attachment, |queue, removed, cookie| {
                // The cookie was just found, and a step's watches fit.
                let _ = removed.take_from(queue, cookie);
            });
            self.device.limit_lingering(&self.quotas);
        }
    }
}
