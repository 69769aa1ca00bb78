// SPDX-License-Identifier: GPL-2.0

//! `read()`.

use crate::{
    engine::{queue::Delivery, watcher::Watcher},
    os::{error::Result, interface::Destination, user::bytes_of, yield_cpu},
    uapi,
};

pub(super) const EVENT_SIZE: usize = size_of::<uapi::ummunotify_event>();

/// For a caller from another address space. A fork child spins until it gets a LAST, and must not
/// take its parent's events.
pub(super) fn lone_last(watcher: &Watcher, buffer: &mut impl Destination) -> Result<usize> {
    copy_out(Delivery::Last(watcher.statistics().counter), buffer).map(|()| EVENT_SIZE)
}

pub(super) fn events(
    watcher: &Watcher,
    buffer: &mut impl Destination,
    may_wait: bool,
) -> Result<usize> {
    let mut copied = 0;
    let mut next = Some(watcher.take(may_wait)?);
    while let Some(delivery) = next {
        // The copy can fault and re-enter the notifier, so no lock is held.
        if let Err(error) = copy_out(delivery, buffer) {
            watcher.put_back(delivery)?;
            return if copied == 0 { Err(error) } else { Ok(copied) };
        }
        copied += EVENT_SIZE;
        if matches!(delivery, Delivery::Last(_)) || buffer.room() < EVENT_SIZE {
            break;
        }
        yield_cpu();
        next = watcher.take(false).ok();
    }
    Ok(copied)
}

fn copy_out(delivery: Delivery, buffer: &mut impl Destination) -> Result {
    let event = match delivery {
        Delivery::Event(event) => uapi::ummunotify_event {
            type_: uapi::UMMUNOTIFY_EVENT_TYPE_INVAL,
            flags: event.report.flags(),
            hint_start: event.report.hint().start,
            hint_end: event.report.hint().end,
            user_cookie_counter: event.cookie,
        },
        Delivery::Last(counter) => uapi::ummunotify_event {
            type_: uapi::UMMUNOTIFY_EVENT_TYPE_LAST,
            user_cookie_counter: counter,
            ..Default::default()
        },
    };
    buffer.append(bytes_of(&[event]))
}
