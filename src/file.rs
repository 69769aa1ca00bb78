// SPDX-License-Identifier: GPL-2.0

//! An open file: what it owns, and where each system call goes.

use kernel::{
    bindings,
    fs::File,
    iov::IovIterDest,
    page::PAGE_SIZE,
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::{atomic::Atomic, poll::PollTable, Arc, SetOnce},
};

use crate::{
    limits::{Ticket, Users},
    monitor::Monitor,
    os::{
        device::{Fasync, Operations},
        mm::responsible_user,
        notifier::Notifier,
    },
    protocol::{event::Cause, status::Tokens},
    tables::Tables,
    watch::WATCH_BYTES,
};

pub(crate) struct OpenFile {
    pub(crate) monitor: Notifier<Monitor>,
    /// Set by `SETUP`, under the queue's lock.
    pub(crate) tables: SetOnce<Arc<Tables>>,
    pub(crate) tokens: Tokens,
    /// It is too late to exchange features.
    pub(crate) used: Atomic<bool>,
    pub(crate) ticket: Ticket,
}

impl Operations for OpenFile {
    type Device = Arc<Users>;

    fn open(users: &Arc<Users>, file: &File) -> Result<Self> {
        let ticket = Ticket::new(users, responsible_user(file.cred()))?;
        let task = current!();
        let monitor = Notifier::new(task.mm().ok_or(EPERM)?, Monitor::new())
            // Any signal stops a registration. Callers of `open` do not expect to retry.
            .map_err(|error| {
                if error == EINTR {
                    ERESTARTNOINTR
                } else {
                    error
                }
            })?;
        Ok(Self {
            monitor,
            tables: SetOnce::new(),
            tokens: Tokens::new(),
            used: Atomic::new(false),
            ticket,
        })
    }

    fn ioctl(&self, file: &File, command: u32, argument: UserPtr) -> Result {
        let task = current!();
        let mm = task.mm().filter(|mm| self.monitor.is_attached_to(mm));
        self.dispatch(file, mm.ok_or(EPERM)?, command, argument)
    }

    fn read(&self, buffer: &mut IovIterDest<'_>, may_wait: bool) -> Result<usize> {
        self.read_events(buffer, may_wait)
    }

    fn poll(&self, file: &File, table: PollTable<'_>) -> u32 {
        table.register_wait(file, &self.monitor.readers);
        let mut queue = self.monitor.queue.lock();
        let readable = bindings::POLLIN | bindings::POLLRDNORM;
        if queue.dead {
            readable | bindings::POLLHUP
        } else if queue.is_readable() {
            readable
        } else {
            0
        }
    }

    fn show_fdinfo(&self, output: &SeqFile) {
        let mut queue = self.monitor.queue.lock();
        let (watches, pending, backlog) = (queue.watches(), queue.pending(), queue.backlog());
        let (counter, hits, dead) = (queue.counter.value(), queue.hits, queue.dead);
        drop(queue);
        let tables = self.tables.as_ref();
        let slots = tables.map_or(0, |tables| tables.ring_slots());
        let pages = 1 + tables.map_or(0, |tables| tables.pages());
        let memory = watches * WATCH_BYTES + pages * PAGE_SIZE;
        for (name, value) in [
            ("watches", watches as u64),
            ("pending", pending),
            ("backlog", backlog as u64),
            ("ring-slots", slots as u64),
            ("counter", counter),
            ("hits-unmapped", hits.caused_by(Cause::Unmapped)),
            ("hits-cleared", hits.caused_by(Cause::Cleared)),
            ("hits-device", hits.caused_by(Cause::Device)),
            ("hits-protection", hits.caused_by(Cause::Protection)),
            ("hits-gone", hits.caused_by(Cause::Gone)),
            ("hits-other", hits.caused_by(Cause::Other)),
            ("merges", hits.merges),
            ("memory", memory as u64),
            ("dead", dead.into()),
        ] {
            seq_print!(output, "ummunotify-{}:\t{}\n", name, value);
        }
    }

    fn fasync(&self) -> &Fasync {
        &self.monitor.fasync
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let watches = self.monitor.queue.lock().watches();
        self.ticket.quotas.watches.give(watches);
    }
}
