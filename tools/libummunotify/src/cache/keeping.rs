// SPDX-License-Identifier: BSD-2-Clause

//! Keeping registrations through needless reports.
//!
//! Sealing and rechecking take time in proportion to a range, so they are done without the lock.
//! An edit only chooses the entries, and leaves each as a [`Chore`].

use std::ops::Range;

use super::{
    chore::{Chore, Task},
    edit::Edit,
    entry::Entry,
    index::key_of,
    pool::Counted,
    shared::Shared,
    types::{Access, Backend},
};
use crate::monitor::{Causes, Event, Watch};

impl<R> Edit<'_, R> {
    /// Acts on one event.
    pub(super) fn take_in(&mut self, event: Event) {
        let state = &mut *self.state;
        let Some(entry) = state.index.watched_by(event.id) else {
            state.invalidations.count(event.causes);
            return self.take_in_late(&event);
        };
        match entry.watch.as_ref().is_some_and(Watch::is_sealed) {
            true => self.chores.extend(Chore::new(entry, Task::Judge(event))),
            false => self.lose(event.id, event.causes),
        }
    }

    /// The event's entry has been replaced, or its own pin kept it from being cached.
    fn take_in_late(&mut self, event: &Event) {
        let Some(policy) = self.state.policy.as_mut() else {
            return;
        };
        policy.note_late_event(event);
        for layer in self.layers().filter(|_| event.causes == Causes::CLEARED) {
            let (state, at) = (&*self.state, event.hint.start);
            let successor = state.index.reaching(layer, at + 1, at).next();
            let wanted = successor.filter(|entry| state.wants_seal(entry));
            self.chores
                .extend(wanted.and_then(|entry| Chore::new(entry, Task::Seal)));
        }
    }

    /// Retires the entry that has this watch, if it is still cached.
    fn lose(&mut self, id: u64, causes: Causes) {
        let state = &mut *self.state;
        let Some(entry) = state.index.watched_by(id) else {
            return;
        };
        state.invalidations.count(causes);
        if let (Some(policy), Some(watch)) = (&mut state.policy, &entry.watch) {
            policy.note_loss(&entry.range, watch, causes);
        }
        let key = key_of(entry);
        self.retire([key]);
    }

    /// Has a new entry sealed, if others were lost in its place.
    pub(super) fn consider_seal(&mut self, entry: &Counted<Entry<R>>) {
        if self.state.wants_seal(entry) {
            self.chores.extend(Chore::new(entry, Task::Seal));
        }
    }

    /// Has an entry rechecked that would serve a lookup if it were valid. Says whether one will be.
    pub(super) fn recheck_for(&mut self, asked: &Range<usize>, access: Access) -> bool {
        let serves = |layer: &Access| self.options.serves(*layer, access);
        let covering = |layer| {
            self.state
                .index
                .reaching(layer, asked.start + 1, asked.end - 1)
        };
        let sealed = self
            .layers()
            .filter(serves)
            .filter_map(|layer| covering(layer).next())
            .find(|entry| entry.watch.as_ref().is_some_and(Watch::may_be_valid));
        let chore = sealed.and_then(|entry| Chore::new(entry, Task::Recheck));
        chore.map(|chore| self.chores.push(chore)).is_some()
    }
}

impl<B: Backend> Shared<B> {
    /// Returns how many entries died.
    #[cold]
    pub(super) fn do_chores(&self, chores: Vec<Chore<B::Registration>>) -> usize {
        let mut died = 0;
        for Chore { entry, task } in chores {
            if let Some(watch) = &entry.watch {
                let fatal = match task {
                    // An entry that cannot be sealed is simply never kept.
                    Task::Seal => watch.seal(entry.access.is_writable()).ok().and(None),
                    Task::Judge(event) => (!watch.survives(&event)).then_some(event.causes),
                    Task::Recheck => (!watch.recheck()).then_some(Causes::empty()),
                };
                if let Some(causes) = fatal.filter(|_| !watch.may_be_valid()) {
                    self.edit(|edit| {
                        edit.lose(watch.id(), causes);
                        died += edit.retired.len();
                    });
                }
            }
            self.release(entry);
        }
        died
    }
}
