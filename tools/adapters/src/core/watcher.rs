// SPDX-License-Identifier: BSD-2-Clause

//! A monitor for one stack, a watch for each of its registrations, and counts.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Mutex, MutexGuard, Once, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use ummunotify::{Monitor, Repeat, Watch};
use ummunotify_job::{notices::Notice, stacks::Stack};

use super::{locking::lock, process, symbols, voice};

/// Names a registration, in whatever way its stack does.
pub(crate) type Key = (usize, usize);

#[derive(Default)]
struct Tracked {
    /// With none, the registration is never valid.
    watch: Option<Watch>,
    /// libfabric names registrations by range, so two of its domains can share a key.
    owners: usize,
}

struct Registry {
    tracked: BTreeMap<Key, Tracked>,
    checks: u64,
}

pub(crate) struct Watcher {
    stack: &'static Stack,
    /// Set once the stack makes a cache. An error says why the adapter cannot serve it.
    monitor: OnceLock<Result<Monitor, String>>,
    registry: Mutex<Registry>,
    watches: AtomicU64,
    invalidations: AtomicU64,
    complained: Once,
    disowned: OnceLock<&'static str>,
}

impl Watcher {
    pub(crate) const fn new(stack: &'static Stack) -> Self {
        Self {
            stack,
            monitor: OnceLock::new(),
            registry: Mutex::new(Registry {
                tracked: BTreeMap::new(),
                checks: 0,
            }),
            watches: AtomicU64::new(0),
            invalidations: AtomicU64::new(0),
            complained: Once::new(),
            disowned: OnceLock::new(),
        }
    }

    /// The stack is making a cache. If this returns `None` the caller must keep it from caching.
    pub(crate) fn engage(&self) -> Option<&Monitor> {
        let monitor = self.monitor.get_or_init(|| {
            process::note_use();
            let (found, tested) = (symbols::series_of(self.stack), self.stack.tested);
            if found != Some(tested) {
                let found = found.map_or("unknown".into(), |found| found.to_string());
                return Err(format!(
                    "its version is {found}, and only {tested} is tested"
                ));
            }
            Monitor::open().map_err(|error| error.to_string())
        });
        monitor.as_ref().inspect_err(|why| self.complain(why)).ok()
    }

    /// The adapter turns out not to be in the stack's path after all.
    pub(crate) fn disown(&self, why: &'static str) {
        self.disowned.get_or_init(|| why);
        self.complain(why);
    }

    pub(crate) fn is_engaged(&self) -> bool {
        self.monitor.get().is_some()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.monitor.get().is_some_and(Result::is_ok)
    }

    /// `None` in a fork child too, where another thread may have left the lock held.
    #[inline]
    pub(crate) fn monitor(&self) -> Option<&Monitor> {
        self.monitor
            .get()?
            .as_ref()
            .ok()
            .filter(|monitor| !monitor.is_inherited())
    }

    fn registry(&self) -> Option<MutexGuard<'_, Registry>> {
        self.monitor().map(|_| lock(&self.registry))
    }

    /// Says, once, that registrations go uncached.
    pub(crate) fn complain(&self, reason: &str) {
        let stack = self.stack.name;
        self.complained
            .call_once(|| voice::fall_short(&Notice::Uncached { stack, reason }));
    }

    /// Call this before the range is pinned.
    pub(crate) fn watch(&self, range: Range<usize>) -> Option<Watch> {
        if range.is_empty() {
            return None;
        }
        let watch = self.monitor()?.watch(range, Repeat::Once);
        self.watches.fetch_add(watch.is_ok().into(), Relaxed);
        watch
            .inspect_err(|error| self.complain(&error.to_string()))
            .ok()
    }

    /// The owners of a key share one watch, which is dead if any of theirs is. Two live watches on
    /// one range die together, so either will do.
    pub(crate) fn track(&self, key: Key, mut watch: Option<Watch>) {
        let Some(mut registry) = self.registry() else {
            return;
        };
        let tracked = registry.tracked.entry(key).or_default();
        if tracked.owners == 0 || watch.as_ref().is_some_and(|watch| !watch.is_valid()) {
            std::mem::swap(&mut tracked.watch, &mut watch);
        }
        tracked.owners += 1;
    }

    pub(crate) fn untrack(&self, key: Key) {
        let last = self.registry().and_then(|mut registry| {
            let tracked = registry.tracked.get_mut(&key)?;
            tracked.owners -= 1;
            (tracked.owners == 0).then(|| registry.tracked.remove(&key))
        });
        // Outside the lock, since unwatching is a system call.
        drop(last);
    }

    /// Whether the registration may be used. `None` if it is not one of ours.
    #[inline]
    pub(crate) fn check(&self, key: Key) -> Option<bool> {
        let Some(mut registry) = self.registry() else {
            return self.is_serving().then_some(false);
        };
        let valid = registry
            .tracked
            .get(&key)?
            .watch
            .as_ref()
            .is_some_and(Watch::is_valid);
        registry.checks += 1;
        Some(valid)
    }

    /// Passes each range that has died to `evict`, so that the stack unpins it.
    #[inline]
    pub(crate) fn sweep(&self, evict: impl Fn(Range<usize>)) {
        if let Some(monitor) = self.monitor().filter(|monitor| monitor.has_events()) {
            let mut events = Vec::new();
            // What could not be read stays pending, and no lookup relies on events.
            let _ = monitor.drain(&mut events);
            self.invalidations.fetch_add(events.len() as u64, Relaxed);
            events.into_iter().for_each(|event| evict(event.hint));
        }
    }

    /// For `--report`. `None` if the stack made no cache.
    pub(crate) fn summary(&self) -> Option<Notice<'_>> {
        let stack = self.stack.name;
        let monitor = self.monitor.get()?.as_ref().map_err(String::as_str);
        Some(match self.disowned.get().map_or(monitor, |why| Err(why)) {
            Err(reason) => Notice::Uncached { stack, reason },
            Ok(_) => {
                self.sweep(|_| ());
                Notice::Active {
                    stack,
                    watches: self.watches.load(Relaxed),
                    checks: self.registry()?.checks,
                    invalidations: self.invalidations.load(Relaxed),
                }
            }
        })
    }
}
