// SPDX-License-Identifier: BSD-2-Clause

//! A monitor for one stack, a watch for each of its registrations, and counts.
//!
//! While the stack can find no dead registration, its *gate* is open, and a lookup needs no other
//! check. An invalidation shuts the gate. Lookups then check what they find, and take in the
//! events. The gate opens again once each dead registration is known to be out of the stack's
//! reach.

use std::{
    mem,
    ops::{Range, RangeInclusive},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use ummunotify::{Gate, Monitor, Repeat};
use ummunotify_job::{notices::Notice, settings::Switch, stacks::Stack};

use super::{
    background,
    locking::lock,
    next_pin,
    per_process::{Monitored, PerProcess},
    registry::{Dead, Registry, Watched},
    shortfall::Shortfall,
};

type State<K> = Monitored<Registry<K>>;

pub(crate) struct Watcher<K> {
    gate: Gate,
    /// Takes the other's place under `--report`, so that no other job pays for counting.
    counting_gate: Gate,
    stack: &'static Stack,
    state: PerProcess<Registry<K>>,
    sweep_in_background: OnceLock<fn()>,
    process_with_thread: AtomicU32,
    shortfall: Shortfall,
    watches: AtomicU64,
    checks: AtomicU64,
}

impl<K: Copy + Ord + Send + 'static> Watcher<K> {
    pub(crate) const fn new(stack: &'static Stack) -> Self {
        Self {
            gate: Gate::new(),
            counting_gate: Gate::new(),
            stack,
            state: PerProcess::new(),
            sweep_in_background: OnceLock::new(),
            process_with_thread: AtomicU32::new(0),
            shortfall: Shortfall::new(),
            watches: AtomicU64::new(0),
            checks: AtomicU64::new(0),
        }
    }

    /// Whether all that the stack can find is valid. Ask before its search, and not after.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.gate.is_open()
    }

    /// The same, for a job that counts. Ask it next.
    #[inline]
    pub(crate) fn is_quiet_counted(&self) -> bool {
        let is_open = self.counting_gate.is_open();
        if is_open {
            self.checks.fetch_add(1, Relaxed);
        }
        is_open
    }

    /// Opens this process's monitor, or says why it cannot be opened.
    pub(crate) fn engage(&'static self) -> Result<&'static Monitor, &'static str> {
        let attach = |state: &State<K>| {
            let gate = match Switch::Report.is_on() {
                true => &self.counting_gate,
                false => &self.gate,
            };
            // A child's caches may hold its parent's registrations, so its gate stays shut.
            let monitor = state.monitor.as_ref().ok().filter(|_| !state.has_parent);
            monitor.map(|monitor| gate.attach(monitor));
        };
        let state = self.state.own_or_new(Registry::new, attach);
        let monitor = state.monitor.as_ref().map_err(String::as_str)?;
        if self.sweep_in_background.get().is_some() {
            self.tend_in_background(state);
        }
        Ok(monitor)
    }

    fn tend_in_background(&'static self, state: &'static State<K>) {
        if self.process_with_thread.swap(state.process, Relaxed) != state.process {
            background::repeat(move || _ = (!state.is_inherited()).then(|| self.tend(state)));
        }
    }

    fn tend(&self, state: &State<K>) {
        let has_events = state.monitor.as_ref().is_ok_and(Monitor::has_events);
        if has_events || lock(&state.data).has_unevicted() {
            self.take_in_events();
            self.sweep_in_background.get().inspect(|sweep| sweep());
        }
        let news = mem::take(&mut lock(&state.data).news);
        for (follower, event) in news {
            (follower.tell)(follower.number, &event);
        }
    }

    /// From the next [`engage`](Self::engage) on, a thread calls `sweep` when it has work.
    pub(crate) fn sweep_in_background(&self, sweep: fn()) {
        let _ = self.sweep_in_background.set(sweep);
    }

    pub(crate) fn is_engaged(&self) -> bool {
        self.state.latest().is_some() || self.shortfall.notice(self.stack).is_some()
    }

    /// Whether this is a fork child that has no monitor of its own yet.
    pub(crate) fn is_inherited(&self) -> bool {
        self.state.latest().is_some_and(State::is_inherited)
    }

    /// Says, once, that registrations go uncached.
    pub(crate) fn report_uncached(&self, reason: &str) {
        self.shortfall.report_uncached(self.stack, reason);
    }

    /// Says, once, that the stack's cache is left to the stack's own monitor.
    pub(crate) fn report_left_alone(&self, reason: &str) {
        self.shortfall.report_left_alone(self.stack, reason);
    }

    /// Call this before the range is pinned, on the thread that will pin it.
    pub(crate) fn watch(&'static self, range: Range<usize>) -> Arc<Watched> {
        let watch = || {
            let monitor = self.engage().inspect_err(|why| self.report_uncached(why));
            let watch = monitor.ok()?.watch(range.clone(), Repeat::Once);
            let watch = watch.inspect_err(|error| self.report_uncached(&error.to_string()));
            watch
                .inspect(|_| _ = self.watches.fetch_add(1, Relaxed))
                .ok()
        };
        let watch = (!range.is_empty()).then(watch).flatten();
        let watched = Watched::new(range, watch);
        if let Some(state) = self.state.own().filter(|_| watched.watch.is_some()) {
            self.tend_in_background(state);
            let wants_seal = lock(&state.data).policy.wants(&watched.range);
            next_pin::expect(&watched, wants_seal);
        }
        watched
    }

    /// Changes the registry, and then the gate to suit. What `change` returns is to be dropped
    /// without the lock, since ending a watch can be a system call.
    fn edit<T>(&self, change: impl FnOnce(&mut Registry<K>, Option<&Monitor>) -> T) -> Option<T> {
        let state = self.state.own()?;
        let (mut registry, monitor) = (lock(&state.data), state.monitor.as_ref().ok());
        let result = change(&mut registry, monitor);
        self.set_gate(&registry, monitor);
        Some(result)
    }

    fn set_gate(&self, registry: &Registry<K>, monitor: Option<&Monitor>) {
        for gate in [&self.gate, &self.counting_gate] {
            match monitor.filter(|_| registry.is_in_order()) {
                Some(monitor) => gate.open(monitor),
                None => gate.shut(),
            }
        }
    }

    /// Records a registration. Do this before it is pinned, or else before the stack caches it ask
    /// [`is_watched`](Self::is_watched) under the lock that the stack's lookups take.
    pub(crate) fn track(&self, key: K, watched: Arc<Watched>) {
        self.edit(|registry, _| registry.insert(key, watched));
    }

    /// The same, for a stack that also registers outside its cache. The registration cannot shut
    /// the gate until [`note_in_reach`](Self::note_in_reach).
    pub(crate) fn track_out_of_reach(&self, key: K, watched: Arc<Watched>) {
        self.edit(|registry, _| registry.insert_buried(key, watched));
    }

    /// Call this before the stack puts the registration in its cache.
    pub(crate) fn note_in_reach(&self, key: K) {
        self.edit(|registry, _| registry.raise(key));
    }

    pub(crate) fn untrack(&self, key: K) {
        self.edit(|registry, _| registry.remove(key));
    }

    /// Does nothing if the key has passed to another registration since.
    pub(crate) fn forget(&self, dead: &Dead<K>) {
        self.edit(|registry, _| registry.still_has(dead).then(|| registry.remove(dead.key)));
    }

    /// The stack has dropped this from its cache. Does nothing if the key has passed on since.
    pub(crate) fn note_evicted(&self, dead: &Dead<K>) {
        self.edit(|registry, _| registry.still_has(dead).then(|| registry.bury(dead.key)));
    }

    /// No lookup that starts from now on can find this registration, which the caller keeps alive.
    ///
    /// A stack's own hooks can bring this about inside `free`, even one of ours. So it does not
    /// wait for the lock, and then the gate stays shut until the registration ends.
    pub(crate) fn note_out_of_reach(&self, key: K) {
        let lock_now = |state: &'static State<K>| Some((state, state.data.try_lock().ok()?));
        if let Some((state, mut registry)) = self.state.own().and_then(lock_now) {
            registry.bury(key);
            self.set_gate(&registry, state.monitor.as_ref().ok());
        }
    }

    /// Whether the registration may be used. `None` if it is not one of ours.
    pub(crate) fn check(&self, key: K) -> Option<bool> {
        self.check_all(key..=key)
    }

    /// Whether all such registrations may be used. `None` if none is one of ours.
    pub(crate) fn check_all(&self, keys: RangeInclusive<K>) -> Option<bool> {
        let state = self.state.latest()?;
        if state.is_inherited() {
            return Some(false);
        }
        let registry = lock(&state.data);
        let mut found = registry.among(keys).peekable();
        if found.peek().is_none() {
            return state.has_parent.then_some(false);
        }
        let invalid: Vec<_> = found.filter(|it| !it.is_valid()).cloned().collect();
        drop(registry);
        self.checks.fetch_add(1, Relaxed);
        Some(invalid.iter().all(|watched| watched.recheck()))
    }

    /// Whether the registration has a valid watch. This is no check of a lookup.
    pub(crate) fn is_watched(&self, key: K) -> bool {
        let is_valid =
            |state: &State<K>| lock(&state.data).get(key).is_some_and(|it| it.is_valid());
        self.state.own().is_some_and(is_valid)
    }

    /// Takes in the events, and keeps the registrations that they leave unchanged. It calls nothing
    /// of the stack's, whose locks may be held.
    pub(crate) fn take_in_events(&self) {
        let has_events = |state: &State<K>| state.monitor.as_ref().is_ok_and(Monitor::has_events);
        if !self.state.latest().is_some_and(has_events) {
            return;
        }
        let doubted = self.edit(|registry, monitor| {
            let mut events = Vec::new();
            // What could not be read stays pending, and so keeps the gate shut.
            monitor.map(|monitor| monitor.drain(&mut events));
            let doubt = |event| Some((registry.doubt(&event)?, event));
            events.into_iter().filter_map(doubt).collect::<Vec<_>>()
        });
        for (watched, event) in doubted.into_iter().flatten() {
            let survived = watched.watch.as_ref().is_some_and(|it| it.survives(&event));
            self.edit(|registry, _| registry.judge(&event, survived));
        }
    }

    /// Passes each registration that has died to `evict`, so that the stack drops it.
    pub(crate) fn sweep(&self, evict: impl Fn(Dead<K>)) {
        self.take_in_events();
        while let Some(dead) = self
            .state
            .own()
            .and_then(|it| lock(&it.data).next_to_evict())
        {
            evict(dead);
        }
    }

    /// For `--report`. A cache that nothing was registered in has protected nothing.
    pub(crate) fn summary(&self) -> Option<Notice<'_>> {
        self.shortfall.notice(self.stack).or_else(|| {
            self.take_in_events();
            let state = self.state.own()?;
            Some(Notice::Active {
                stack: self.stack.name,
                watches: Some(self.watches.load(Relaxed)).filter(|watches| *watches > 0)?,
                checks: self.checks.load(Relaxed),
                invalidations: lock(&state.data).invalidations,
                kept: state.monitor.as_ref().map_or(0, Monitor::kept),
            })
        })
    }
}
