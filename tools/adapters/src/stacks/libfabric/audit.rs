// SPDX-License-Identifier: BSD-2-Clause

//! `ummunotify audit`: leaves libfabric's own monitor in charge, and reports each cache hit that it
//! serves after the kernel has reported the range.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{
        Mutex, MutexGuard, Once, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ummunotify::{Causes, Event, Monitor, Repeat, Watch};
use ummunotify_job::notices::Notice;

use crate::core::{adapter::Pinned, locking::lock, process, voice};

#[derive(Default)]
struct Ledger {
    /// By remote key and start. A key is unique only on one device.
    regions: BTreeMap<(u64, usize), (usize, Watch)>,
    /// What the kernel has said of each watch, by id.
    events: HashMap<u64, Vec<Event>>,
    hits: u64,
    stale: u64,
    suspect: u64,
}

static AUDIT: OnceLock<Option<(Monitor, Mutex<Ledger>)>> = OnceLock::new();
static SAW_A_LOOKUP: AtomicBool = AtomicBool::new(false);
static INCOMPLETE: Once = Once::new();

thread_local! {
    /// The lookup in progress is known not to be a hit, or has been judged by an inner layer.
    static SETTLED: Cell<bool> = const { Cell::new(false) };
}

fn open() -> Option<(&'static Monitor, MutexGuard<'static, Ledger>)> {
    let (monitor, ledger) = AUDIT
        .get_or_init(|| {
            process::note_use();
            let monitor = Monitor::open()
                .inspect_err(|error| voice::say(&Notice::Unaudited(&error.to_string())));
            Some((monitor.ok()?, Mutex::default()))
        })
        .as_ref()?;
    (!monitor.is_inherited()).then(|| (monitor, lock(ledger)))
}

/// The lookup in progress has to pin.
pub(super) fn note_miss() {
    SETTLED.set(true);
}

/// Unlike a cache, the audit watches after the pin. A pin can invalidate an earlier watch by
/// breaking copy-on-write, and an audit had better overlook a narrow race than accuse wrongly.
pub(super) fn watch(pinned: &Pinned) {
    let Some((monitor, mut ledger)) = open() else {
        return;
    };
    match monitor.watch(pinned.range.clone(), Repeat::Always) {
        Ok(watch) => {
            ledger.events.insert(watch.id(), Vec::new());
            ledger
                .regions
                .insert(key(pinned), (pinned.range.end, watch));
        }
        Err(error) => INCOMPLETE.call_once(|| voice::say(&Notice::Incomplete(&error.to_string()))),
    }
}

pub(super) fn forget(pinned: &Pinned) {
    if let Some((_, mut ledger)) = open() {
        if let Some((_, watch)) = ledger.regions.remove(&key(pinned)) {
            ledger.events.remove(&watch.id());
        }
    }
}

fn key(pinned: &Pinned) -> (u64, usize) {
    (pinned.remote_key.into(), pinned.range.start)
}

/// Runs one `fi_mr_reg`, which returns the key that it found and the range that it was asked for.
pub(super) fn lookup(call: impl FnOnce() -> Option<(u64, Range<usize>)>) {
    SAW_A_LOOKUP.store(true, Relaxed);
    SETTLED.set(false);
    let found = call();
    if let (Some((key, range)), false) = (found, SETTLED.replace(true)) {
        judge_hit(key, range);
    }
}

fn judge_hit(key: u64, range: Range<usize>) -> Option<()> {
    let (monitor, mut ledger) = open()?;
    let (_, (end, watch)) = ledger
        .regions
        .range((key, 0)..=(key, range.start))
        .next_back()?;
    let (id, valid) = (range.end <= *end).then(|| (watch.id(), watch.is_valid()))?;
    ledger.hits += 1;
    if valid {
        return None;
    }

    let mut fresh = Vec::new();
    let _ = monitor.drain(&mut fresh);
    for event in fresh {
        if let Some(known) = ledger
            .events
            .get_mut(&event.id)
            .filter(|known| !known.contains(&event))
        {
            known.push(event);
        }
    }
    let overlaps = |event: &&Event| event.hint.start < range.end && range.start < event.hint.end;
    let causes = ledger
        .events
        .get(&id)?
        .iter()
        .filter(overlaps)
        .map(|event| event.causes)
        .reduce(Causes::union)?;
    voice::say(&if causes.contains(Causes::UNMAPPED) {
        ledger.stale += 1;
        Notice::Stale(range, causes)
    } else {
        // The kernel says the same of pages that it replaced and pages that it only put aside.
        ledger.suspect += 1;
        Notice::Suspect(range, causes)
    });
    Some(())
}

pub(super) fn summary() -> Option<Notice<'static>> {
    let has_pinned = AUDIT.get().is_some();
    if !has_pinned || !SAW_A_LOOKUP.load(Relaxed) {
        // Silence, or a count of no stale hits, would pass for a clean bill of health.
        let reason = "no memory was registered through both libfabric and libibverbs";
        return (has_pinned || process::is_running_mpi()).then_some(Notice::Unaudited(reason));
    }
    open().map(|(_, ledger)| Notice::Audited {
        hits: ledger.hits,
        stale: ledger.stale,
        suspect: ledger.suspect,
    })
}
