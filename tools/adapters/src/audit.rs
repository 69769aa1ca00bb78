// SPDX-License-Identifier: BSD-2-Clause

//! `ummunotify audit`: leaves libfabric's own monitor in charge, and reports each cache hit that it
//! serves after the kernel has reported the range.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{
        LazyLock, Mutex, MutexGuard, Once, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ummunotify::{Causes, Event, Monitor, Repeat, Watch};
use ummunotify_notices::Notice;

use crate::{lock, report, verbs::MemoryRegion};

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

pub(crate) fn is_on() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| report::is_set("UMMUNOTIFY_AUDIT"));
    *ON
}

fn open() -> Option<(&'static Monitor, MutexGuard<'static, Ledger>)> {
    let (monitor, ledger) = AUDIT
        .get_or_init(|| {
            report::note_process();
            let monitor = Monitor::open()
                .inspect_err(|error| report::say(&Notice::Unaudited(&error.to_string())));
            Some((monitor.ok()?, Mutex::default()))
        })
        .as_ref()?;
    (!monitor.is_inherited()).then(|| (monitor, lock(ledger)))
}

/// # Safety
///
/// `pin` returns null or a live region.
pub(crate) unsafe fn register(
    range: Range<usize>,
    pin: impl FnOnce() -> *mut MemoryRegion,
) -> *mut MemoryRegion {
    SETTLED.set(true);
    let region = pin();
    // Unlike a cache, this watches second. A pin can hit an earlier watch by breaking
    // copy-on-write, and an audit had better overlook a narrow race than accuse wrongly.
    // SAFETY: The caller vouches for it.
    let pinned = unsafe { region.as_ref() };
    if let Some((region, (monitor, mut ledger))) = pinned.and_then(|region| Some((region, open()?)))
    {
        match monitor.watch(range.clone(), Repeat::Always) {
            Ok(watch) => {
                ledger.events.insert(watch.id(), Vec::new());
                ledger
                    .regions
                    .insert((region.remote_key.into(), range.start), (range.end, watch));
            }
            Err(error) => {
                INCOMPLETE.call_once(|| report::say(&Notice::Incomplete(&error.to_string())))
            }
        }
    }
    region
}

pub(crate) fn deregister(region: &MemoryRegion) {
    if let Some((_, mut ledger)) = open() {
        if let Some((_, watch)) = ledger
            .regions
            .remove(&(region.remote_key.into(), region.start))
        {
            ledger.events.remove(&watch.id());
        }
    }
}

/// Runs one `fi_mr_reg`, which returns the key that it found and the range that it was asked for.
pub(crate) fn lookup(call: impl FnOnce() -> Option<(u64, Range<usize>)>) {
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
    report::say(&if causes.contains(Causes::UNMAPPED) {
        ledger.stale += 1;
        Notice::Stale(range, causes)
    } else {
        // The kernel says the same of pages that it replaced and pages that it only put aside.
        ledger.suspect += 1;
        Notice::Suspect(range, causes)
    });
    Some(())
}

pub(crate) fn report() {
    let has_pinned = AUDIT.get().is_some();
    if !has_pinned || !SAW_A_LOOKUP.load(Relaxed) {
        // Silence, or a count of no stale hits, would pass for a clean bill of health.
        if has_pinned || report::is_running_mpi() {
            let reason = "no memory was registered through both libfabric and libibverbs";
            report::say(&Notice::Unaudited(reason));
        }
    } else if let Some((_, ledger)) = open() {
        report::say(&Notice::Audited {
            hits: ledger.hits,
            stale: ledger.stale,
            suspect: ledger.suspect,
        });
    }
}
