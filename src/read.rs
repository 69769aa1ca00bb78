// SPDX-License-Identifier: GPL-2.0

//! `read()`.

use kernel::{iov::IovIterDest, prelude::*, sync::atomic::Relaxed, task::might_sleep};

use crate::{file::OpenFile, os::user::bytes_of, queue::Delivery, uapi};

const EVENT_SIZE: usize = size_of::<uapi::ummunotify_event>();

impl OpenFile {
    pub(crate) fn read_events(
        &self,
        buffer: &mut IovIterDest<'_>,
        may_wait: bool,
    ) -> Result<usize> {
        if buffer.len() < EVENT_SIZE {
            return Ok(0);
        }
        let task = current!();
        if !task.mm().is_some_and(|mm| self.monitor.is_attached_to(mm)) {
            // A fork child spins until it gets a LAST, and must not take its parent's events.
            let counter = self.monitor.queue.lock().counter.value();
            return copy_out(Delivery::Last(counter), buffer).map(|()| EVENT_SIZE);
        }
        self.used.store(true, Relaxed);

        let mut copied = 0;
        let mut next = Some(self.wait_for_delivery(may_wait)?);
        while let Some(delivery) = next {
            // The copy can fault and re-enter the notifier, so the lock is not held.
            if let Err(error) = copy_out(delivery, buffer) {
                self.monitor.put_back(delivery);
                return if copied == 0 { Err(error) } else { Ok(copied) };
            }
            copied += EVENT_SIZE;
            if matches!(delivery, Delivery::Last(_)) || buffer.len() < EVENT_SIZE {
                break;
            }
            might_sleep();
            next = self.monitor.queue.lock().take();
        }
        Ok(copied)
    }

    fn wait_for_delivery(&self, may_wait: bool) -> Result<Delivery> {
        let mut queue = self.monitor.queue.lock();
        loop {
            if let Some(delivery) = queue.take() {
                return Ok(delivery);
            }
            if !may_wait {
                return Err(EAGAIN);
            }
            if self.monitor.readers.wait_interruptible(&mut queue) {
                return Err(ERESTARTSYS);
            }
        }
    }
}

fn copy_out(delivery: Delivery, buffer: &mut IovIterDest<'_>) -> Result {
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
    match buffer.copy_to_iter(bytes_of(&[event])) {
        EVENT_SIZE => Ok(()),
        _ => Err(EFAULT),
    }
}
