// SPDX-License-Identifier: BSD-2-Clause

//! Unpins, beneath a stack, the registrations whose memory has been unmapped.
//!
//! A stack deregisters only when the program next calls it, and most cannot be made to from another
//! thread. Nor can we tell whether a transfer is using a registration. But none can be once all of
//! its memory has gone, and the adapter lets no lookup find it. So the stack gets a [`Loan`], and
//! the real registration goes then. Shared pages outlive a mapping, so what the job holds for its
//! peers stays, and so does what it has mapped again.
//!
//! A pin follows the adapter's watch where it can. If it cannot, or outlives that watch's event, it
//! gets a watch of its own.

use std::{
    collections::BTreeMap,
    ffi::c_int,
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use ummunotify::{Causes, Event, Monitor, Repeat, Watch};

use super::{
    loan::{Backing, Loan},
    sys::{MemoryRegion, Region},
};
use crate::core::{
    background, held, locking::lock, memory, next_pin, registry::Follower, table::Table,
};

/// A fork child has its parent's here too, and threads that race to make the first each add one.
static KEEPERS: Table<Keeper> = Table::new();
static NEXT_PIN_NUMBER: AtomicU64 = AtomicU64::new(0);

struct Pin {
    region: Region,
    watch: Option<Watch>,
}

#[derive(Default)]
struct Pins {
    /// Not by the address of the region, which is reused.
    by_number: BTreeMap<u64, Pin>,
    by_watch: BTreeMap<u64, u64>,
}

impl Pins {
    fn insert(&mut self, number: u64, pin: Pin) {
        self.by_watch
            .extend(pin.watch.as_ref().map(|watch| (watch.id(), number)));
        self.by_number.insert(number, pin);
    }

    fn remove(&mut self, number: u64) -> Option<Pin> {
        let pin = self.by_number.remove(&number)?;
        if let Some(watch) = &pin.watch {
            self.by_watch.remove(&watch.id());
        }
        Some(pin)
    }
}

/// Holds the real registrations of one process.
struct Keeper {
    monitor: Monitor,
    pins: Mutex<Pins>,
}

impl Keeper {
    fn existing() -> impl Iterator<Item = &'static Self> {
        KEEPERS.values().filter(|it| !it.monitor.is_inherited())
    }

    fn own() -> Option<&'static Self> {
        static NO_DEVICE: AtomicBool = AtomicBool::new(false);
        Self::existing().next().or_else(|| {
            let monitor = (!NO_DEVICE.load(Relaxed)).then(Monitor::open)?;
            let keeper = KEEPERS.push(Self {
                monitor: monitor
                    .inspect_err(|_| NO_DEVICE.store(true, Relaxed))
                    .ok()?,
                pins: Mutex::default(),
            });
            background::start(&keeper.monitor, || keeper.sweep());
            Some(keeper)
        })
    }

    /// The event of such a watch tells of exactly one invalidation. Others' can be widened.
    fn watch(&self, range: Range<usize>) -> ummunotify::Result<Watch> {
        self.monitor.watch(range, Repeat::Once)
    }

    fn sweep(&self) {
        let mut events = Vec::new();
        // What could not be read stays pending.
        let _ = self.monitor.drain(&mut events);
        for event in events {
            let number = lock(&self.pins).by_watch.get(&event.id).copied();
            number.map(|number| self.act_on(number, &event));
        }
    }

    /// It deregisters under the lock, so that a loan is not given back with that half done.
    fn act_on(&self, number: u64, event: &Event) -> Option<()> {
        let range = lock(&self.pins)
            .by_number
            .get(&number)?
            .region
            .fields()
            .range();
        // Not under the lock, since it takes another.
        let is_held = held::any_starts_in(range.clone());
        let mut pins = lock(&self.pins);
        let mut region = pins.remove(number)?.region;
        let is_gone = event.causes == Causes::UNMAPPED
            && event.hint.start <= range.start
            && range.end <= event.hint.end
            && !is_held
            && (!memory::is_mapped(range.start) || memory::is_anonymous(range.start));
        if is_gone {
            (region, _) = region.deregister().err()?;
        }
        let watch = self.watch(range).ok();
        pins.insert(number, Pin { region, watch });
        Some(())
    }
}

struct Claim {
    keeper: &'static Keeper,
    number: u64,
}

impl Backing for Claim {
    fn is_inherited(&self) -> bool {
        self.keeper.monitor.is_inherited()
    }

    fn give_back(&self) -> c_int {
        let pin = lock(&self.keeper.pins).remove(self.number);
        let Some(Pin { region, watch }) = pin else {
            return 0;
        };
        let Err((region, error)) = region.deregister() else {
            return 0;
        };
        lock(&self.keeper.pins).insert(self.number, Pin { region, watch });
        error
    }
}

/// What the stack is to get for a new registration: a loan or, with no device, itself.
pub(super) fn lend(region: Region) -> *mut MemoryRegion {
    let fields = region.fields();
    let Some(keeper) = Keeper::own() else {
        return region.into_raw();
    };
    let mut pins = lock(&keeper.pins);
    let number = NEXT_PIN_NUMBER.fetch_add(1, Relaxed);
    let tell = |number, event: &Event| {
        Keeper::existing().find_map(|keeper| keeper.act_on(number, event));
    };
    // With no thread, nothing would take a follower's events.
    let follows =
        background::is_running() && next_pin::follow(&fields.range(), Follower { tell, number });
    let watch = (!follows)
        .then(|| keeper.watch(fields.range()).ok())
        .flatten();
    pins.insert(number, Pin { region, watch });
    Loan::make(fields, Claim { keeper, number })
}

/// The device is about to be closed, which ends its registrations.
pub(super) fn forget_all_on(context: usize) {
    for keeper in Keeper::existing() {
        let mut pins = lock(&keeper.pins);
        let is_on_it = |(_, pin): &(&u64, &Pin)| pin.region.fields().context.addr() == context;
        let numbers = pins.by_number.iter().filter(is_on_it);
        for number in numbers.map(|(number, _)| *number).collect::<Vec<_>>() {
            pins.remove(number);
        }
    }
}

/// Why the module would refuse to watch this range now, if it would.
pub(super) fn why_no_watch(range: Range<usize>) -> Option<String> {
    Some(Keeper::own()?.watch(range).err()?.to_string())
}
