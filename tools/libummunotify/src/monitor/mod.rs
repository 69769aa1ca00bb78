// SPDX-License-Identifier: BSD-2-Clause

//! Watches and their events.

mod consume;
mod device;
mod event;
mod listener;

use std::{
    mem::offset_of,
    ops::Range,
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc, Mutex,
        atomic::{self, AtomicU64, Ordering},
    },
};

use self::{
    consume::{Pass, Record, Words, consume},
    device::{Device, Mappings},
};
pub use self::{
    event::{Causes, Event},
    listener::Listener,
};
use crate::{Error, Result, lock, uapi::*};

/// Whether a watch goes on reporting after its first hit. Its validity ends there either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// One event, which condemns the whole range. All that a cache needs.
    Once,
    /// An event covers every hit.
    Always,
}

/// What the module allows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Watches of one monitor.
    pub monitor_watches: u64,
    /// Watches of one user.
    pub user_watches: u64,
    /// Monitors of one user.
    pub user_monitors: u64,
}

struct Shared {
    device: Device,
    next_id: AtomicU64,
    /// The ring has one consumer at a time.
    consumer: Mutex<()>,
    /// The counter as of the latest drain.
    seen: AtomicU64,
}

/// Tells when the pages behind ranges of this process's addresses are replaced.
///
/// Clones are the same monitor. Its descriptor polls readable while events are pending.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

impl Monitor {
    /// Opens `/dev/ummunotify`.
    pub fn open() -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            device: Device::open()?,
            next_id: AtomicU64::new(1),
            consumer: Mutex::new(()),
            seen: AtomicU64::new(0),
        })))
    }

    /// Asks the module for its limits.
    pub fn limits(&self) -> Result<Limits> {
        let query = self.device().query()?;
        Ok(Limits {
            monitor_watches: query.max_file_watches.into(),
            user_watches: query.max_user_watches,
            user_monitors: query.max_user_files,
        })
    }

    /// Whether this is a fork child of the process that opened the monitor. If so, no watch is
    /// valid, there are no events, and none can be added.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.device().mappings().is_none()
    }

    /// Watches a range. Do this before pinning it, or a replacement can slip in between.
    pub fn watch(&self, range: Range<usize>, repeat: Repeat) -> Result<Watch> {
        let mut entry = [self.entry(range, repeat)?];
        self.device().watch(&mut entry).1?;
        Ok(self.adopt(&entry[0]))
    }

    /// Watches all the ranges in one system call, or none of them.
    pub fn watch_all(
        &self,
        ranges: impl IntoIterator<Item = Range<usize>>,
        repeat: Repeat,
    ) -> Result<Vec<Watch>> {
        let entries = ranges.into_iter().map(|range| self.entry(range, repeat));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        let (done, result) = self.device().watch(&mut entries);
        let watches = entries[..done]
            .iter()
            .map(|entry| self.adopt(entry))
            .collect();
        match result {
            Ok(()) => Ok(watches),
            Err(error) => {
                self.unwatch_all(watches);
                Err(error)
            }
        }
    }

    /// Drops watches, those of this monitor in one system call.
    pub fn unwatch_all(&self, watches: impl IntoIterator<Item = Watch>) {
        let ours = watches
            .into_iter()
            .filter(|watch| Arc::ptr_eq(&watch.monitor.0, &self.0));
        let mut ids: Vec<_> = ours
            .map(|mut watch| std::mem::replace(&mut watch.id, REMOVED))
            .collect();
        self.device().unwatch(&mut ids);
    }

    /// Whether anything has happened since the latest [`drain`](Self::drain). No system call.
    #[inline]
    pub fn has_events(&self) -> bool {
        self.device().mappings().is_some_and(|mappings| {
            let counter: &AtomicU64 = mappings.counter.word(0);
            counter.load(Ordering::Relaxed) != self.0.seen.load(Ordering::Relaxed)
        })
    }

    /// Appends every pending event to `events`. A consumer that keeps up makes no system call.
    pub fn drain(&self, events: &mut Vec<Event>) -> Result<()> {
        let mappings = self.device().mappings().ok_or(Error::Forked)?;
        let _alone = lock(&self.0.consumer);
        let pass = self.consume_ring(mappings, events);
        if pass.backlog {
            self.read_backlog(events)?;
        }
        self.0.seen.store(pass.counter, Ordering::Relaxed);
        Ok(())
    }

    fn consume_ring(&self, mappings: &Mappings, events: &mut Vec<Event>) -> Pass {
        let (ring, layout) = (&mappings.ring, &self.device().layout);
        let words = Words {
            counter: mappings.counter.word(0),
            head: ring.word(offset_of!(ummunotify_ring, head)),
            flags: ring.word(offset_of!(ummunotify_ring, flags)),
            claim: mappings
                .consumer
                .word(offset_of!(ummunotify_consumer, claim)),
            tail: mappings
                .consumer
                .word(offset_of!(ummunotify_consumer, tail)),
        };
        let record = |position: u64| {
            let slot = position as usize & (layout.ring_slots as usize - 1);
            let at = layout.ring_records as usize + slot * size_of::<ummunotify_event>();
            Record {
                flags: ring.word(at + offset_of!(ummunotify_event, flags)),
                hint_start: ring.word(at + offset_of!(ummunotify_event, hint_start)),
                hint_end: ring.word(at + offset_of!(ummunotify_event, hint_end)),
                cookie: ring.word(at + offset_of!(ummunotify_event, user_cookie_counter)),
            }
        };
        consume(&words, record, |event| events.push(event.into()))
    }

    #[cold]
    fn read_backlog(&self, events: &mut Vec<Event>) -> Result<()> {
        let mut buffer = [ummunotify_event::default(); 128];
        loop {
            let read = self.device().read(&mut buffer)?;
            let is_hit = |event: &&ummunotify_event| event.type_ == UMMUNOTIFY_EVENT_TYPE_INVAL;
            events.extend(read.iter().filter(is_hit).map(|event| Event::from(*event)));
            if read.last().is_none_or(|event| !is_hit(&event)) {
                return Ok(());
            }
        }
    }

    #[inline]
    fn device(&self) -> &Device {
        &self.0.device
    }

    fn entry(&self, range: Range<usize>, repeat: Repeat) -> Result<ummunotify_watch> {
        if range.is_empty() {
            return Err(Error::Invalid("the range is empty"));
        }
        Ok(ummunotify_watch {
            start: range.start as u64,
            end: range.end as u64,
            cookie: self.0.next_id.fetch_add(1, Ordering::Relaxed),
            flags: match repeat {
                Repeat::Once => UMMUNOTIFY_WATCH_ONESHOT,
                Repeat::Always => 0,
            },
            ..Default::default()
        })
    }

    fn adopt(&self, entry: &ummunotify_watch) -> Watch {
        Watch {
            monitor: self.clone(),
            id: entry.cookie,
            token: entry.token,
            status_offset: entry.status_index as usize * size_of::<u64>(),
        }
    }
}

impl AsFd for Monitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device().as_fd()
    }
}

/// The id of a watch that a batch removes.
const REMOVED: u64 = 0;

/// A watched range. Dropping it ends the watch.
pub struct Watch {
    monitor: Monitor,
    id: u64,
    token: u64,
    status_offset: usize,
}

impl Watch {
    /// Names this watch in events. A monitor never reuses an id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether no page of the range has been replaced since the watch began. It is false by the
    /// time that the replacing call returns, and stays so. It takes no lock and no system call.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.monitor.device().mappings().is_some_and(|mappings| {
            let word: &AtomicU64 = mappings.status.word(self.status_offset);
            word.load(Ordering::Relaxed) == self.token
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.id != REMOVED {
            self.monitor.device().unwatch(&mut [self.id]);
        }
    }
}
