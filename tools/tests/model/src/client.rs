// SPDX-License-Identifier: GPL-2.0

//! An open file of the shipped engine, with the library's consumer on its mapped ring.

use crate::{
    consume::{self, Pass, Words},
    engine::{
        device::Device,
        queue::Delivery,
        watch::Request,
        watcher::{Setup, Watcher},
    },
    os::{
        Arc, Native, PAGE_SIZE, Waiters, Word64,
        interface::{Change, Invalidation, Opener},
        listener,
        shared::view,
    },
    protocol::{
        event::{Kind, Span},
        ring::{Consumer, Header, Record},
        words::Word,
    },
    uapi::ummunotify_event,
};

pub(crate) fn device() -> Arc<Device> {
    Device::new().unwrap()
}

pub(crate) fn byte(start: u64) -> Span {
    Span {
        start,
        end: start + 1,
    }
}

/// One call of the notifier.
pub(crate) fn notify(span: Span, change: Change, is_start: bool) {
    let may_sleep = true;
    listener().invalidate(Invalidation {
        span,
        change,
        is_start,
        may_sleep,
    });
}

/// What `WATCH` returns.
#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) slot: u32,
    pub(crate) token: u64,
}

pub(crate) struct Client(pub(crate) Watcher);

impl Client {
    pub(crate) fn open(device: &Arc<Device>) -> Self {
        let opener = Opener {
            user: 1,
            namespace_owner: 0,
            read_write: true,
        };
        Self(Watcher::new(device, opener, Waiters).unwrap())
    }

    pub(crate) fn with_ring(device: &Arc<Device>, slots: usize, protection: bool) -> Self {
        let client = Self::open(device);
        client.set_up(slots, protection);
        client.0.consumer_mapped();
        client
    }

    pub(crate) fn set_up(&self, ring_slots: usize, wants_protection: bool) {
        let setup = Setup {
            ring_slots,
            wants_protection,
            may_retire: true,
        };
        self.0.set_up(setup, || Ok(())).unwrap();
    }

    /// As [`Self::watch`], in place of the watch with the cookie before.
    pub(crate) fn rewatch(&self, cookie: u64, span: Span, kind: Kind) -> Status {
        let cookie = cookie - 1;
        let (slot, token) = self.0.renew(Request { cookie, span, kind }).unwrap();
        Status { slot, token }
    }

    pub(crate) fn watch(&self, cookie: u64, span: Span, kind: Kind) -> Status {
        let mut status = [Status::default()];
        let request = |_: &Status| Ok(Request { cookie, span, kind });
        let note = |status: &mut Status, slot, token| *status = Status { slot, token };
        self.0
            .add(&mut status, request, note, |_| Ok(()), &mut 0)
            .unwrap();
        status[0]
    }

    pub(crate) fn is_valid(&self, status: Status) -> bool {
        let (slot, per_page) = (status.slot as usize, PAGE_SIZE / size_of::<Word64>());
        let page = self.0.tables().unwrap().status.page(slot / per_page);
        // SAFETY: Each page of the table has that many words.
        unsafe { view::<Word64>(page, slot % per_page) }.load() == status.token
    }

    pub(crate) fn counter(&self) -> &Word64 {
        // SAFETY: The page holds the counter.
        unsafe { view(self.0.counter_page(0), 0) }
    }

    /// One pass over the ring.
    pub(crate) fn consume(&self, mut on_copy: impl FnMut(ummunotify_event)) -> Pass {
        let ring = &self.0.tables().unwrap().ring;
        // SAFETY: These pages hold those structures.
        let (header, consumer): (&Header<Native>, &Consumer<Native>) =
            unsafe { (view(ring.page(0), 0), view(ring.consumer_page(0), 0)) };
        let words = Words {
            counter: &self.counter().0,
            head: &header.head.0,
            flags: &header.flags.0,
            claim: &consumer.claim.0,
            tail: &consumer.tail.0,
        };
        let record = |position: u64| {
            // SAFETY: The pages after the header hold a record for each slot.
            let record: &Record<Native> =
                unsafe { view(ring.page(1), position as usize % ring.slots()) };
            consume::Record {
                flags: &record.flags.0,
                hint_start: &record.hint_start.0,
                hint_end: &record.hint_end.0,
                cookie: &record.cookie.0,
            }
        };
        consume::consume(&words, record, &mut on_copy)
    }

    /// Reads until LAST.
    pub(crate) fn read(&self, events: &mut Vec<ummunotify_event>) {
        while let Ok(Delivery::Event(event)) = self.0.take(false) {
            events.push(ummunotify_event {
                flags: event.report.flags(),
                hint_start: event.report.hint().start,
                hint_end: event.report.hint().end,
                user_cookie_counter: event.cookie,
                ..Default::default()
            });
        }
    }

    /// All the events, by the steps that the header gives.
    pub(crate) fn events(&self) -> Vec<ummunotify_event> {
        let mut events = Vec::new();
        if self.consume(|event| events.push(event)).backlog {
            self.read(&mut events);
        }
        events
    }
}

pub(crate) fn covers(event: &ummunotify_event, cookie: u64, span: Span) -> bool {
    let hint = Span {
        start: event.hint_start,
        end: event.hint_end,
    };
    event.user_cookie_counter == cookie && hint.contains(span)
}
