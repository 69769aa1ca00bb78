// SPDX-License-Identifier: GPL-2.0

//! A file's place among the watches of its address space.

use super::{
    monitor::{Guard, Monitor},
    outbox::Outbox,
    queue::Queue,
    registry::Member,
    walk::LooseFile,
};
use crate::os::{
    error::{Result, EINVAL, EMFILE},
    index::GROUPS,
    interface::Payer,
    notifier::Notifier,
    shared::Shared,
    yield_cpu, Arc, Waiters, Word64,
};

/// Its owner removes the file's watches before it drops this.
pub(super) struct Attachment {
    pub(super) monitor: Member<Notifier<Monitor>>,
    pub(super) counter_page: Arc<Shared<Word64>>,
    id: u16,
}

impl Attachment {
    /// Fails with `EMFILE` if the address space has too many files in use.
    pub(super) fn new(monitor: Member<Notifier<Monitor>>, waiters: Waiters) -> Result<Self> {
        let counter_page = Arc::new(Shared::new(1)?, Payer::Cgroup)?;
        let mut file = LooseFile::new(Outbox::new(counter_page.clone(), waiters))?;
        for _ in 0..GROUPS {
            let added = monitor.lock().add_file(file);
            match added {
                Ok(id) => {
                    return Ok(Self {
                        monitor,
                        counter_page,
                        id,
                    })
                }
                Err(refused) => file = refused,
            }
            yield_cpu();
        }
        Err(EMFILE)
    }

    /// The file's part of what the lock protects.
    #[inline]
    pub(super) fn queue<'a>(&self, watches: &'a mut Guard<'_>) -> Result<Queue<'a>> {
        watches.file(self.id).ok_or(EINVAL)
    }

    /// Runs `change` under the lock, with no walk under way. May sleep first.
    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce(Queue<'_>) -> Result<T>) -> Result<T> {
        change(self.queue(&mut self.monitor.lock())?)
    }

    /// Runs `look` under the lock, perhaps between two steps of a walk. Does not sleep.
    pub(super) fn peek<T>(&self, look: impl FnOnce(Queue<'_>) -> T) -> Option<T> {
        self.queue(&mut self.monitor.peek()).ok().map(look)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let file = self.monitor.lock().remove_file(self.id);
        // Its pages are freed here, without the lock.
        drop(file);
    }
}
