// SPDX-License-Identifier: BSD-2-Clause

//! A monitor for one stack, a watch for each of its registrations, and counts.

use std::{
    ops::{Range, RangeInclusive},
    ptr::null_mut,
    sync::{
        Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicPtr, AtomicU64,
            Ordering::{AcqRel, Acquire, Relaxed},
        },
    },
};

use ummunotify::{Event, Monitor, Repeat};
use ummunotify_job::{notices::Notice, stacks::Stack};

use super::{
    background,
    locking::lock,
    process,
    registry::{Registry, Watched},
    voice,
};

/// What belongs to one process. A fork child leaves its parent's alone, since another thread may
/// have held the lock at the fork.
struct State<K> {
    monitor: Result<Monitor, String>,
    process: u32,
    /// The stack's caches may hold a parent's registrations, which the registry does not know.
    has_parent: bool,
    has_thread: AtomicBool,
    /// With a count of checks.
    registry: Mutex<(Registry<K>, u64)>,
}

impl<K> State<K> {
    #[inline]
    fn is_inherited(&self) -> bool {
        match &self.monitor {
            Ok(monitor) => monitor.is_inherited(),
            Err(_) => self.process != std::process::id(),
        }
    }
}

/// A registration whose watch has been invalidated.
pub(crate) struct Dead<K> {
    pub(crate) key: K,
    pub(crate) range: Range<usize>,
    pub(crate) event: Event,
}

/// How the stack fares worse than it should.
enum Shortfall {
    Uncached(String),
    Unprotected(String),
}

/// # Invariants
///
/// `state` is null or never freed.
pub(crate) struct Watcher<K> {
    stack: &'static Stack,
    state: AtomicPtr<State<K>>,
    sweep_in_background: OnceLock<fn()>,
    shortfall: OnceLock<Shortfall>,
    watches: AtomicU64,
    invalidations: AtomicU64,
}

impl<K: Copy + Ord + Send> Watcher<K> {
    pub(crate) const fn new(stack: &'static Stack) -> Self {
        Self {
            stack,
            state: AtomicPtr::new(null_mut()),
            sweep_in_background: OnceLock::new(),
            shortfall: OnceLock::new(),
            watches: AtomicU64::new(0),
            invalidations: AtomicU64::new(0),
        }
    }

    #[inline]
    fn latest(&self) -> Option<&State<K>> {
        // SAFETY: By the invariant.
        unsafe { self.state.load(Acquire).as_ref() }
    }

    #[inline]
    fn own(&self) -> Option<&State<K>> {
        self.latest().filter(|state| !state.is_inherited())
    }

    fn own_or_new(&self) -> &State<K> {
        loop {
            let before = self.state.load(Acquire);
            if let Some(state) = self.own() {
                return state;
            }
            process::note_use();
            let state = Box::into_raw(Box::new(State {
                monitor: Monitor::open().map_err(|error| error.to_string()),
                process: std::process::id(),
                has_parent: !before.is_null(),
                has_thread: AtomicBool::new(false),
                registry: Mutex::new((Registry::new(), 0)),
            }));
            if self
                .state
                .compare_exchange(before, state, AcqRel, Acquire)
                .is_err()
            {
                // SAFETY: It was made above, and no other thread has seen it.
                drop(unsafe { Box::from_raw(state) });
            }
        }
    }

    /// Opens this process's monitor, or says why it cannot be opened.
    pub(crate) fn engage(&self) -> Result<&Monitor, &str> {
        let state = self.own_or_new();
        let monitor = state.monitor.as_ref().map_err(String::as_str)?;
        if let Some(sweep) = self.sweep_in_background.get() {
            if !state.has_thread.swap(true, Relaxed) {
                background::start(monitor, *sweep);
            }
        }
        Ok(monitor)
    }

    /// From the next [`engage`](Self::engage) on, a thread calls `sweep` when there are events.
    pub(crate) fn sweep_in_background(&self, sweep: fn()) {
        let _ = self.sweep_in_background.set(sweep);
    }

    pub(crate) fn is_engaged(&self) -> bool {
        self.latest().is_some() || self.shortfall.get().is_some()
    }

    /// Whether this is a fork child that has no monitor of its own yet.
    pub(crate) fn is_inherited(&self) -> bool {
        self.latest().is_some_and(State::is_inherited)
    }

    /// Says, once, that registrations go uncached.
    pub(crate) fn report_uncached(&self, reason: &str) {
        self.fall_short(|| Shortfall::Uncached(reason.into()));
    }

    /// Says, once, that the stack's cache is left to the stack's own monitor.
    pub(crate) fn report_left_alone(&self, reason: &str) {
        let stack = self.stack.name;
        self.fall_short(|| {
            Shortfall::Unprotected(format!("{stack} keeps its own monitor: {reason}"))
        });
    }

    fn fall_short(&self, shortfall: impl FnOnce() -> Shortfall) {
        if self.shortfall.get().is_none() && self.shortfall.set(shortfall()).is_ok() {
            process::note_use();
            self.shortfall().inspect(voice::fall_short);
        }
    }

    fn shortfall(&self) -> Option<Notice<'_>> {
        let stack = self.stack.name;
        Some(match self.shortfall.get()? {
            Shortfall::Uncached(reason) => Notice::Uncached { stack, reason },
            Shortfall::Unprotected(reason) => Notice::Unprotected(reason),
        })
    }

    /// Call this before the range is pinned.
    pub(crate) fn watch(&self, range: Range<usize>) -> Option<Watched> {
        if range.is_empty() {
            return None;
        }
        let monitor = self
            .engage()
            .inspect_err(|why| self.report_uncached(why))
            .ok()?;
        let watch = monitor.watch(range.clone(), Repeat::Once);
        let watch = watch
            .inspect_err(|error| self.report_uncached(&error.to_string()))
            .ok()?;
        self.watches.fetch_add(1, Relaxed);
        Some(Watched { watch, range })
    }

    /// Records a registration, which is never valid if it has no valid watch now.
    pub(crate) fn track(&self, key: K, watched: Option<Watched>) {
        self.edit(watched, |registry, valid| registry.insert(key, valid));
    }

    /// Records a registration only if its watch is valid, so that an event will follow its death.
    pub(crate) fn track_if_valid(&self, key: K, watched: Option<Watched>) {
        self.edit(watched, |registry, valid| {
            registry.insert(key, Some(valid?))
        });
    }

    pub(crate) fn untrack(&self, key: K) {
        self.edit(None, |registry, _| registry.remove(key));
    }

    /// Does nothing if the key has passed to another registration since.
    pub(crate) fn forget(&self, dead: &Dead<K>) {
        self.edit(None, |registry, _| {
            registry.remove(registry.of_watch(dead.event.id)?.0)
        });
    }

    /// `change` gets the watch if it is valid under the lock. Watches end outside the lock, since
    /// that is a system call.
    fn edit(
        &self,
        mut watched: Option<Watched>,
        change: impl FnOnce(&mut Registry<K>, Option<Watched>) -> Option<Watched>,
    ) {
        if let Some(state) = self.own() {
            let mut guard = lock(&state.registry);
            let removed = change(
                &mut guard.0,
                watched.take_if(|watched| watched.watch.is_valid()),
            );
            drop(guard);
            drop(removed);
        }
    }

    /// Whether the registration may be used. `None` if it is not one of ours.
    #[inline]
    pub(crate) fn check(&self, key: K) -> Option<bool> {
        self.ask(|registry| registry.is_valid(key))
    }

    /// Whether there are such registrations, and all of them may be used.
    #[inline]
    pub(crate) fn check_all(&self, keys: RangeInclusive<K>) -> bool {
        self.ask(|registry| registry.are_valid(keys)) == Some(true)
    }

    /// Whether the registration has a valid watch. This is no check of a lookup.
    pub(crate) fn is_watched(&self, key: K) -> bool {
        self.own()
            .and_then(|state| lock(&state.registry).0.is_valid(key))
            == Some(true)
    }

    #[inline]
    fn ask(&self, question: impl FnOnce(&Registry<K>) -> Option<bool>) -> Option<bool> {
        let state = self.latest()?;
        if state.is_inherited() {
            return Some(false);
        }
        let (registry, checks) = &mut *lock(&state.registry);
        let answer = question(registry);
        *checks += u64::from(answer.is_some());
        answer.or(state.has_parent.then_some(false))
    }

    /// Passes each registration that has died to `evict`, so that the stack unpins it.
    #[inline]
    pub(crate) fn sweep(&self, evict: impl Fn(Dead<K>)) {
        let Some(state) = self.latest() else {
            return;
        };
        if let Some(monitor) = state
            .monitor
            .as_ref()
            .ok()
            .filter(|monitor| monitor.has_events())
        {
            let mut events = Vec::new();
            // What could not be read stays pending, and no lookup relies on events.
            let _ = monitor.drain(&mut events);
            self.invalidations.fetch_add(events.len() as u64, Relaxed);
            for event in events {
                let tracked = lock(&state.registry).0.of_watch(event.id);
                if let Some((key, range)) = tracked {
                    evict(Dead { key, range, event });
                }
            }
        }
    }

    /// For `--report`. A cache that nothing was registered in has protected nothing.
    pub(crate) fn summary(&self) -> Option<Notice<'_>> {
        self.shortfall().or_else(|| {
            self.sweep(|_| ());
            Some(Notice::Active {
                stack: self.stack.name,
                watches: Some(self.watches.load(Relaxed)).filter(|watches| *watches > 0)?,
                checks: lock(&self.own()?.registry).1,
                invalidations: self.invalidations.load(Relaxed),
            })
        })
    }
}
