// SPDX-License-Identifier: BSD-2-Clause

//! Taking events from the ring, and from the backlog behind it.

use std::{
    mem::offset_of,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    calls::read,
    consume::{Record, Words, consume},
    device::{Device, Mappings},
    event::Event,
};
use crate::{
    error::{Error, Result},
    sync::{Mutex, lock},
    uapi::*,
};

#[derive(Default)]
pub(super) struct Consumer {
    /// The ring has one consumer at a time.
    alone: Mutex<()>,
    /// The counter as of the latest drain that left nothing.
    pub(super) seen: AtomicU64,
}

impl Consumer {
    #[inline]
    pub(super) fn is_behind(&self, device: &Device) -> bool {
        device.mappings().is_some_and(|mappings| {
            mappings.counter.first_word::<AtomicU64>().load(Relaxed) != self.seen.load(Relaxed)
        })
    }

    /// Appends at most `limit` events.
    pub(super) fn drain(
        &self,
        device: &Device,
        limit: usize,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let mappings = device.mappings().ok_or(Error::Forked)?;
        let _alone = lock(&self.alone);
        let full = events.len().saturating_add(limit);
        let words = words(mappings);
        // To take fewer than the ring may hold, pretend that it ends early.
        let last = words.tail.load(Relaxed).saturating_add(limit as u64);
        let early_head = AtomicU64::new(words.head.load(Relaxed).min(last));
        let is_limited = limit < device.layout.ring_slots as usize;
        let head = if is_limited { &early_head } else { words.head };
        let pass = consume(
            &Words { head, ..words },
            |position| record(device, mappings, position),
            |event| events.push(translate(device, event)),
        );
        // This load follows that of the counter, so it sees every record that the counter counts.
        let emptied = !is_limited || words.head.load(Relaxed) == early_head.load(Relaxed);
        if (!pass.backlog || read_backlog(device, full, events)?) && emptied {
            self.seen.store(pass.counter, Relaxed);
        }
        Ok(())
    }
}

fn words(mappings: &Mappings) -> Words<'_> {
    let Mappings { ring, consumer, .. } = mappings;
    Words {
        counter: mappings.counter.first_word(),
        head: ring.word(offset_of!(ummunotify_ring, head)),
        flags: ring.word(offset_of!(ummunotify_ring, flags)),
        claim: consumer.word(offset_of!(ummunotify_consumer, claim)),
        tail: consumer.word(offset_of!(ummunotify_consumer, tail)),
    }
}

fn record<'a>(device: &Device, mappings: &'a Mappings, position: u64) -> Record<'a> {
    let (ring, layout) = (&mappings.ring, &device.layout);
    let slot = position as usize & (layout.ring_slots as usize - 1);
    let at = layout.ring_records as usize + slot * size_of::<ummunotify_event>();
    Record {
        flags: ring.word(at + offset_of!(ummunotify_event, flags)),
        hint_start: ring.word(at + offset_of!(ummunotify_event, hint_start)),
        hint_end: ring.word(at + offset_of!(ummunotify_event, hint_end)),
        cookie: ring.word(at + offset_of!(ummunotify_event, user_cookie_counter)),
    }
}

fn translate(device: &Device, event: ummunotify_event) -> Event {
    Event {
        id: device.id_of(event.user_cookie_counter),
        ..event.into()
    }
}

/// Reads until `events` is `full` long. Returns true if the backlog ended first.
#[cold]
fn read_backlog(device: &Device, full: usize, events: &mut Vec<Event>) -> Result<bool> {
    if events.len() == full {
        return Ok(false);
    }
    let fd = device.proven_fd()?;
    let mut buffer = [ummunotify_event::default(); 128];
    let is_last = |event: &ummunotify_event| event.type_ != UMMUNOTIFY_EVENT_TYPE_INVAL;
    while events.len() < full {
        let room = buffer.len().min(full - events.len());
        let read = read(fd, &mut buffer[..room])?;
        let invalidations = read.iter().filter(|event| !is_last(event));
        events.extend(invalidations.map(|event| translate(device, *event)));
        if read.last().is_none_or(is_last) {
            return Ok(true);
        }
    }
    Ok(false)
}
