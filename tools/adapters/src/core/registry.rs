// SPDX-License-Identifier: BSD-2-Clause

//! The watches of one stack's registrations, and which of them keep its gate shut.

use std::{
    collections::BTreeMap,
    iter,
    ops::{Range, RangeInclusive},
    sync::{Arc, OnceLock},
};

use ummunotify::{Causes, Event, SealPolicy, Watch};

/// A range that is about to be pinned, or has been.
pub(crate) struct Watched {
    pub(crate) range: Range<usize>,
    /// With none, the registration is never valid.
    pub(crate) watch: Option<Watch>,
    pub(super) follower: OnceLock<Follower>,
}

/// Gets the event of someone else's watch, on the background thread.
#[derive(Clone, Copy)]
pub(crate) struct Follower {
    pub(crate) tell: fn(u64, &Event),
    pub(crate) number: u64,
}

impl Watched {
    pub(super) fn new(range: Range<usize>, watch: Option<Watch>) -> Arc<Self> {
        Arc::new(Self {
            range,
            watch,
            follower: OnceLock::new(),
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_valid)
    }

    /// This can take page faults, so the registry must not be locked.
    pub(crate) fn recheck(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::recheck)
    }
}

/// A registration that may not be used again.
pub(crate) struct Dead<K> {
    pub(crate) key: K,
    pub(crate) watched: Arc<Watched>,
    /// `None` if it had no valid watch from the start.
    pub(crate) event: Option<Event>,
}

impl<K> Dead<K> {
    /// The address to evict it by. Its neighbours, which may share its ends, are spared.
    pub(crate) fn middle(&self) -> usize {
        self.watched.range.start + self.watched.range.len() / 2
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// Valid as of the latest drain.
    Good,
    /// It has had an event, which its seal may yet show to be needless.
    Doubted,
    /// Dead, and the stack may still find it.
    Condemned,
    /// Out of the stack's reach: dead, or not in its cache.
    Buried,
}

impl Standing {
    fn shuts_the_gate(self) -> bool {
        matches!(self, Self::Doubted | Self::Condemned)
    }
}

struct Tracked {
    watched: Arc<Watched>,
    standing: Standing,
}

/// `K` names a registration, in whatever way its stack does.
pub(crate) struct Registry<K> {
    by_key: BTreeMap<K, Tracked>,
    by_watch: BTreeMap<u64, K>,
    /// How many registrations keep the gate shut.
    obstacles: usize,
    /// Those that the stack has yet to be told of.
    unevicted: BTreeMap<K, Option<Event>>,
    /// Events that followers have yet to be told of.
    pub(super) news: Vec<(Follower, Event)>,
    pub(super) policy: SealPolicy,
    pub(super) invalidations: u64,
}

impl<K: Copy + Ord> Registry<K> {
    pub(super) fn new() -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_watch: BTreeMap::new(),
            obstacles: 0,
            unevicted: BTreeMap::new(),
            news: Vec::new(),
            policy: SealPolicy::new(),
            invalidations: 0,
        }
    }

    /// Whether all that the stack can find was valid at the latest drain.
    pub(super) fn is_in_order(&self) -> bool {
        self.obstacles == 0
    }

    pub(super) fn has_unevicted(&self) -> bool {
        !self.unevicted.is_empty()
    }

    fn set(&mut self, key: K, standing: Standing) {
        if let Some(tracked) = self.by_key.get_mut(&key) {
            self.obstacles -= usize::from(tracked.standing.shuts_the_gate());
            self.obstacles += usize::from(standing.shuts_the_gate());
            tracked.standing = standing;
        }
    }

    /// Returns what was there. If the watch is dead already, its event may have come and gone.
    pub(super) fn insert(&mut self, key: K, watched: Arc<Watched>) -> Option<Arc<Watched>> {
        let replaced = self.insert_buried(key, watched);
        self.raise(key);
        replaced
    }

    /// The same, for a registration that the stack cannot find yet.
    pub(super) fn insert_buried(&mut self, key: K, watched: Arc<Watched>) -> Option<Arc<Watched>> {
        let replaced = self.remove(key);
        self.by_watch
            .extend(watched.watch.as_ref().map(|watch| (watch.id(), key)));
        let standing = Standing::Buried;
        self.by_key.insert(key, Tracked { watched, standing });
        replaced
    }

    /// The stack is about to be able to find the registration.
    pub(super) fn raise(&mut self, key: K) -> Option<()> {
        let tracked = self.by_key.get_mut(&key)?;
        (tracked.standing == Standing::Buried).then_some(())?;
        tracked.standing = Standing::Good;
        if !tracked.watched.is_valid() {
            self.set(key, Standing::Condemned);
            self.unevicted.insert(key, None);
        }
        Some(())
    }

    pub(super) fn remove(&mut self, key: K) -> Option<Arc<Watched>> {
        let Tracked { watched, standing } = self.by_key.remove(&key)?;
        self.obstacles -= usize::from(standing.shuts_the_gate());
        self.unevicted.remove(&key);
        if let Some(watch) = &watched.watch {
            self.by_watch.remove(&watch.id());
        }
        Some(watched)
    }

    pub(super) fn get(&self, key: K) -> Option<&Arc<Watched>> {
        self.by_key.get(&key).map(|tracked| &tracked.watched)
    }

    /// Whether the key has not passed to another registration.
    pub(super) fn still_has(&self, dead: &Dead<K>) -> bool {
        self.get(dead.key)
            .is_some_and(|watched| Arc::ptr_eq(watched, &dead.watched))
    }

    pub(super) fn among(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = &Arc<Watched>> {
        self.by_key.range(keys).map(|(_, tracked)| &tracked.watched)
    }

    /// Takes note of an event. Returns its watch if that has a seal, for [`Self::judge`].
    pub(super) fn doubt(&mut self, event: &Event) -> Option<Arc<Watched>> {
        let Some(&key) = self.by_watch.get(&event.id) else {
            self.policy.note_late_event(event);
            return None;
        };
        let tracked = self.by_key.get(&key)?;
        let watched = Arc::clone(&tracked.watched);
        let follower = watched.follower.get();
        self.news.extend(follower.map(|it| (*it, event.clone())));
        let is_sealed = watched.watch.as_ref().is_some_and(Watch::is_sealed);
        if is_sealed && matches!(tracked.standing, Standing::Good | Standing::Doubted) {
            self.set(key, Standing::Doubted);
            return Some(watched);
        }
        self.judge(event, false);
        None
    }

    /// A watch that survived one event and is invalid again stays in doubt until its next.
    pub(super) fn judge(&mut self, event: &Event, survived: bool) -> Option<()> {
        let key = *self.by_watch.get(&event.id)?;
        let Tracked { watched, standing } = self.by_key.get(&key)?;
        match standing {
            Standing::Doubted if survived => {
                watched.is_valid().then(|| self.set(key, Standing::Good))
            }
            Standing::Good | Standing::Doubted if !survived => {
                let watch = watched.watch.as_ref()?;
                self.policy.note_loss(&watched.range, watch, event.causes);
                self.invalidations += 1;
                self.set(key, Standing::Condemned);
                self.unevicted.insert(key, Some(event.clone()));
                Some(())
            }
            // The stack dropped it for a neighbour's sake, and may still be using it.
            Standing::Buried if event.causes == Causes::CLEARED => {
                self.policy.note_late_event(event);
                None
            }
            _ => None,
        }
    }

    /// The stack can no longer find the registration. This neither allocates nor frees.
    pub(super) fn bury(&mut self, key: K) {
        self.set(key, Standing::Buried);
    }

    pub(super) fn next_to_evict(&mut self) -> Option<Dead<K>> {
        let mut waiting = iter::from_fn(|| self.unevicted.pop_first());
        waiting.find_map(|(key, event)| {
            let tracked = self.by_key.get(&key)?;
            (tracked.standing == Standing::Condemned).then(|| Dead {
                key,
                watched: Arc::clone(&tracked.watched),
                event,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn never_valid() -> Arc<Watched> {
        Watched::new(4096..8192, None)
    }

    #[test]
    fn only_what_the_stack_can_find_shuts_the_gate() {
        let mut registry = Registry::new();
        registry.insert_buried(1, never_valid());
        assert!(registry.is_in_order() && !registry.has_unevicted());
        registry.raise(1);
        assert!(!registry.is_in_order() && registry.has_unevicted());
        registry.bury(1);
        assert!(registry.is_in_order());
    }

    #[test]
    fn an_eviction_does_not_stand_for_the_next_holder_of_its_key() {
        let mut registry = Registry::new();
        registry.insert(1, never_valid());
        let dead = registry.next_to_evict().unwrap();
        assert!(registry.still_has(&dead));
        registry.insert(1, never_valid());
        assert!(!registry.still_has(&dead));
    }
}
