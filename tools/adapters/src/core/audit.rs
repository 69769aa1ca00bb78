// SPDX-License-Identifier: BSD-2-Clause

//! `ummunotify audit`: leaves a stack's own monitor in charge, and reports the cache hits that it
//! serves from pages that have been replaced.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ummunotify::{Causes, Monitor};
use ummunotify_job::{
    notices::{Hit, Notice},
    stacks::Stack,
};

use super::{
    call_site,
    locking::lock,
    memory::pages_of,
    per_process::{Monitored, PerProcess},
    pins::Pin,
    process, voice,
    witness::Witness,
};

/// Call sites beyond this many are only counted.
const MOST_SITES: usize = 100;

/// Names a registration, in whatever way its stack does.
pub(crate) type Key = (u64, usize);

thread_local! {
    /// What this thread's next pin is for.
    static AWAITING: Cell<Option<(&'static Audit, Key)>> = const { Cell::new(None) };
}

static HAS_MET_A_PIN: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_pin(pin: &Pin) {
    if process::is_audited() {
        HAS_MET_A_PIN.store(true, Relaxed);
        AWAITING.take().inspect(|(audit, key)| audit.add(*key, pin));
    }
}

pub(crate) fn has_met_a_pin() -> bool {
    HAS_MET_A_PIN.load(Relaxed)
}

/// Whether the rank has said that it could not open the device.
pub(crate) fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

#[derive(Clone, Copy, Default)]
struct Tally {
    stale: u64,
    suspect: u64,
}

#[derive(Default)]
struct Ledger {
    registrations: BTreeMap<Key, (Pin, Witness)>,
    by_watch: BTreeMap<u64, Key>,
    hits: u64,
    total: Tally,
    sites: BTreeMap<String, Tally>,
}

impl Ledger {
    fn remove(&mut self, key: Key) -> Option<Key> {
        let (_, witness) = self.registrations.remove(&key)?;
        self.by_watch.remove(&witness.id())
    }

    fn take_in_events(&mut self, monitor: &Monitor) {
        let mut events = Vec::new();
        let _ = monitor.has_events().then(|| monitor.drain(&mut events));
        for event in events {
            let key = self.by_watch.get(&event.id);
            if let Some((_, witness)) = key.and_then(|key| self.registrations.get_mut(key)) {
                witness.note(&event);
            }
        }
    }
}

/// A hit that was not fine.
pub(crate) struct Accusation {
    range: Range<usize>,
    causes: Causes,
    is_certain: bool,
    site: String,
}

impl Accusation {
    pub(crate) fn uncertain(mut self) -> Self {
        self.is_certain = false;
        self
    }
}

/// The audit of one stack.
pub(crate) struct Audit {
    stack: &'static Stack,
    ledger: PerProcess<Ledger>,
    saw_a_lookup: AtomicBool,
    incomplete: Once,
}

impl Audit {
    pub(crate) const fn new(stack: &'static Stack) -> Self {
        Self {
            stack,
            ledger: PerProcess::new(),
            saw_a_lookup: AtomicBool::new(false),
            incomplete: Once::new(),
        }
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Ledger, &Monitor) -> Option<T>) -> Option<T> {
        let Monitored { monitor, data, .. } = self.ledger.own()?;
        change(&mut lock(data), monitor.as_ref().ok()?)
    }

    /// The pin that this thread is making, or else its next, is for this registration.
    pub(crate) fn expect_pin(&'static self, key: Key) {
        AWAITING.set(Some((self, key)));
    }

    fn add(&self, key: Key, pin: &Pin) {
        self.ledger.own_or_new(Ledger::default, |ledger| {
            let failure = ledger.monitor.as_ref().err();
            let failure = failure.filter(|_| !HAS_FAILED.swap(true, Relaxed));
            failure.inspect(|why| voice::say(&Notice::Unaudited(why)));
        });
        self.edit(|ledger, monitor| {
            ledger.remove(key);
            let admit = |why: &_| voice::say(&Notice::Incomplete(&format!("{why}")));
            let witness = Witness::new(monitor, pin)
                .inspect_err(|why| self.incomplete.call_once(|| admit(why)))
                .ok()?;
            ledger.by_watch.insert(witness.id(), key);
            ledger.registrations.insert(key, (pin.clone(), witness))
        });
    }

    pub(crate) fn remove(&self, key: Key) {
        if AWAITING.get().is_some_and(|(_, awaited)| awaited == key) {
            AWAITING.set(None);
        }
        self.edit(|ledger, _| ledger.remove(key));
    }

    pub(crate) fn note_lookup(&self) {
        self.saw_a_lookup.store(true, Relaxed);
    }

    /// Counts a hit on the latest registration in `keys`, and reports it unless it is fine.
    pub(crate) fn judge(&self, keys: RangeInclusive<Key>, range: Range<usize>) {
        if let Some(accusation) = self.examine(keys, range, true) {
            self.report(accusation);
        }
    }

    /// Tells what is wrong with a hit on `range`.
    pub(crate) fn examine(
        &self,
        keys: RangeInclusive<Key>,
        range: Range<usize>,
        is_new_hit: bool,
    ) -> Option<Accusation> {
        let finding = self.edit(|ledger, monitor| {
            ledger.take_in_events(monitor);
            let (_, (pin, witness)) = ledger.registrations.range_mut(keys).next_back()?;
            pin.covers(&range).then_some(())?;
            ledger.hits += u64::from(is_new_hit);
            witness.examine(&pages_of(&range))
        })?;
        Some(Accusation {
            range,
            causes: finding.causes,
            is_certain: finding.is_certain,
            site: call_site::find(),
        })
    }

    /// Says so if it is the first of its kind at its call site, and counts it.
    pub(crate) fn report(&self, accusation: Accusation) {
        let count = |tally: &mut Tally| {
            let count = match accusation.is_certain {
                true => &mut tally.stale,
                false => &mut tally.suspect,
            };
            *count += 1;
            *count
        };
        let at_site = self.edit(|ledger, _| {
            count(&mut ledger.total);
            if ledger.sites.len() < MOST_SITES {
                ledger.sites.entry(accusation.site.clone()).or_default();
            }
            ledger.sites.get_mut(&accusation.site).map(count)
        });
        if at_site == Some(1) {
            let hit = Hit {
                stack: self.stack.name,
                range: accusation.range,
                causes: accusation.causes,
                site: &accusation.site,
            };
            voice::say(&match accusation.is_certain {
                true => Notice::Stale(hit),
                false => Notice::Suspect(hit),
            });
        }
    }

    /// Says the counts of each call site that had more than it said, and returns the totals. A
    /// count of no stale hits would pass for a clean bill of health, so one that saw nothing has
    /// none.
    pub(crate) fn summary(&self) -> Option<Notice<'static>> {
        let stack = self.stack.name;
        self.edit(|ledger, _| {
            for (site, &Tally { stale, suspect }) in &ledger.sites {
                if stale > 1 || suspect > 1 {
                    voice::say(&Notice::Repeated {
                        stack,
                        site,
                        stale,
                        suspect,
                    });
                }
            }
            self.saw_a_lookup.load(Relaxed).then_some(Notice::Audited {
                stack,
                hits: ledger.hits,
                stale: ledger.total.stale,
                suspect: ledger.total.suspect,
            })
        })
    }
}
