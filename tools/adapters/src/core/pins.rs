// SPDX-License-Identifier: BSD-2-Clause

//! The memory that libibverbs has pinned for the stacks.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{locking::lock, memory::pages_of};

/// How many pins that start below a range are looked at, to find one that covers it.
const PATIENCE: usize = 64;

/// By start, and by the address of the `struct ibv_mr`.
static PINS: Mutex<BTreeMap<(usize, usize), Pin>> = Mutex::new(BTreeMap::new());

/// Whole pages that stay where they are. Memory that is paged on demand is none.
#[derive(Clone)]
pub(crate) struct Pin {
    pub(crate) pages: Range<usize>,
    pub(crate) is_writable: bool,
}

impl Pin {
    pub(crate) fn covers(&self, range: &Range<usize>) -> bool {
        self.pages.start <= range.start && range.end <= self.pages.end
    }
}

/// `None` in a fork child of a process that has pinned, where the lock may never be released.
fn table() -> Option<MutexGuard<'static, BTreeMap<(usize, usize), Pin>>> {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    static IS_CHILD: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        IS_CHILD.store(true, Relaxed);
    }
    if !HAS_HANDLER.swap(true, Relaxed) {
        // SAFETY: The handler is ours, and a preloaded library stays loaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    (!IS_CHILD.load(Relaxed)).then(|| lock(&PINS))
}

pub(crate) fn add(region: usize, pin: Pin) {
    table().map(|mut pins| pins.insert((pin.pages.start, region), pin));
}

pub(crate) fn remove(region: usize, range: &Range<usize>) {
    table().map(|mut pins| pins.remove(&(pages_of(range).start, region)));
}

pub(crate) fn covering(range: &Range<usize>) -> Option<Pin> {
    let pins = table()?;
    let below = pins
        .range(..=(range.start, usize::MAX))
        .rev()
        .take(PATIENCE);
    below
        .map(|(_, pin)| pin)
        .find(|pin| pin.covers(range))
        .cloned()
}
