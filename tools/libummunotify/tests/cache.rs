// SPDX-License-Identifier: BSD-2-Clause

//! The cache, with the real monitor and a backend that remembers what each page held.

mod support;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    collections::BTreeMap,
    io,
    ops::Range,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use proptest::prelude::*;
use support::{Arena, Ledger, seeded};
use ummunotify::{Access, Backend, Cache, Error, Handle, Monitor, Options, OwnedHandle, Repeat};

const PAGES: usize = 24;

struct World {
    arena: Arena,
    /// Twice how often each page was replaced, plus one while that is going on.
    versions: [AtomicU64; PAGES],
    /// The size of each live registration, by serial number.
    live: Mutex<BTreeMap<u64, usize>>,
    serial: AtomicU64,
    pin_limit: usize,
    /// Registering with `WINDOW_BIND` meets this twice, so that a test can hold a miss up.
    gate: Barrier,
}

struct Pins(Arc<World>);

struct Pinned {
    serial: u64,
    versions: Vec<u64>,
}

impl World {
    fn versions(&self) -> Vec<u64> {
        self.versions
            .iter()
            .map(|version| version.load(SeqCst))
            .collect()
    }

    fn replace(&self, pages: Range<usize>) {
        let step = || {
            self.versions[pages.clone()]
                .iter()
                .for_each(|version| _ = version.fetch_add(1, SeqCst))
        };
        step();
        self.arena.discard(pages.clone());
        step();
    }

    fn pinned_bytes(&self) -> usize {
        self.live.lock().unwrap().values().sum()
    }
}

impl Backend for Pins {
    type Registration = Pinned;

    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Pinned> {
        assert!(range.start % support::page() == 0 && range.end % support::page() == 0);
        if access.contains(Access::WINDOW_BIND) {
            self.0.gate.wait();
            self.0.gate.wait();
        }
        if self.0.pinned_bytes() + range.len() > self.0.pin_limit {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        let serial = self.0.serial.fetch_add(1, SeqCst);
        self.0.live.lock().unwrap().insert(serial, range.len());
        Ok(Pinned {
            serial,
            versions: self.0.versions(),
        })
    }

    fn deregister(&self, pinned: Pinned) {
        self.0
            .live
            .lock()
            .unwrap()
            .remove(&pinned.serial)
            .expect("deregistered twice");
    }
}

fn open(options: Options, pin_limit: usize) -> (Cache<Pins>, Arc<World>) {
    let world = Arc::new(World {
        arena: Arena::new(PAGES),
        versions: Default::default(),
        live: Mutex::default(),
        serial: AtomicU64::new(0),
        pin_limit,
        gate: Barrier::new(2),
    });
    (
        Cache::new(Pins(Arc::clone(&world)), options.strict(true)).unwrap(),
        world,
    )
}

/// Asks for a little less than the pages, to exercise the rounding.
fn try_get(
    cache: &Cache<Pins>,
    pages: Range<usize>,
    access: Access,
) -> ummunotify::Result<Handle<Pins>> {
    let range = cache.backend().0.arena.pages(pages);
    cache.get(range.start + 1, range.len() - 2, access)
}

fn get(cache: &Cache<Pins>, pages: Range<usize>) -> Handle<Pins> {
    try_get(cache, pages, Access::empty()).unwrap()
}

#[derive(Clone, Debug)]
enum Step {
    Get(Range<usize>, Access, bool),
    Release(usize),
    Replace(Range<usize>),
    Progress,
    Flush,
}

fn step() -> impl Strategy<Value = Step> {
    let pages = || (0..PAGES, 1..5usize).prop_map(|(start, count)| start..PAGES.min(start + count));
    let access = (0..4u32).prop_map(Access::from_bits_retain);
    let request = (pages(), access, prop::bool::weighted(0.2));
    prop_oneof![
        12 => request.prop_map(|(pages, access, keep)| Step::Get(pages, access, keep)),
        4 => any::<usize>().prop_map(Step::Release),
        4 => pages().prop_map(Step::Replace),
        2 => Just(Step::Progress),
        1 => Just(Step::Flush),
    ]
}

fn play(
    steps: Vec<Step>,
    max_entries: usize,
    max_pages: usize,
    pin_pages: usize,
) -> Result<(), TestCaseError> {
    let options = Options::default()
        .max_entries(max_entries)
        .max_bytes(max_pages * support::page());
    let (cache, world) = open(options, pin_pages * support::page());
    let mut held = Vec::<Handle<Pins>>::new();
    let mut lookups = 0;
    for step in steps {
        match step {
            Step::Get(pages, access, keep) => {
                lookups += 1;
                let wanted = world.arena.pages(pages.clone());
                let Ok(handle) = try_get(&cache, pages.clone(), access) else {
                    let in_use: BTreeMap<_, _> = held
                        .iter()
                        .map(|handle| (handle.serial, handle.range().len()))
                        .collect();
                    prop_assert!(in_use.values().sum::<usize>() + wanted.len() > world.pin_limit);
                    continue;
                };
                prop_assert!(
                    handle.range().start <= wanted.start && wanted.end <= handle.range().end
                );
                prop_assert!(handle.access().contains(access));
                prop_assert_eq!(
                    &handle.versions[pages.clone()],
                    &world.versions()[pages.clone()]
                );
                if held.is_empty() && pages.len() <= max_pages {
                    lookups += 1;
                    prop_assert_eq!(
                        try_get(&cache, pages, access).unwrap().serial,
                        handle.serial
                    );
                }
                held.extend(keep.then_some(handle));
            }
            Step::Release(which) if !held.is_empty() => drop(held.swap_remove(which % held.len())),
            Step::Release(_) => {}
            Step::Replace(pages) => world.replace(pages),
            Step::Progress => _ = cache.progress(),
            Step::Flush => cache.flush(),
        }
        let (statistics, live) = (cache.statistics(), world.live.lock().unwrap().clone());
        prop_assert!(held.iter().all(|handle| live.contains_key(&handle.serial)));
        prop_assert!(
            statistics.entries <= max_entries && live.len() <= statistics.entries + held.len()
        );
        prop_assert!(!held.is_empty() || statistics.pinned_bytes <= max_pages * support::page());
        prop_assert_eq!(statistics.pinned_bytes, world.pinned_bytes());
        prop_assert_eq!(statistics.hits + statistics.misses, lookups);
    }
    drop(held);
    drop(cache);
    prop_assert_eq!(world.pinned_bytes(), 0);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_stale_hit_no_leak_and_no_double_deregistration(
        steps in prop::collection::vec(step(), 1..80),
        max_entries in 1..12usize,
        max_pages in 2..2 * PAGES,
        pin_pages in 6..3 * PAGES,
    ) {
        play(steps, max_entries, max_pages, pin_pages)?;
    }
}

#[test]
fn overlapping_requests_merge_with_the_union_of_their_rights() {
    let (cache, world) = open(Options::default(), usize::MAX);
    let in_use = try_get(&cache, 0..2, Access::LOCAL_WRITE).unwrap();
    drop(try_get(&cache, 3..5, Access::REMOTE_READ).unwrap());
    drop(get(&cache, 5..6));
    let merged = get(&cache, 1..4);
    assert_eq!(merged.range(), world.arena.pages(0..5));
    assert_eq!(merged.access(), Access::LOCAL_WRITE | Access::REMOTE_READ);
    assert_eq!(get(&cache, 0..1).serial, merged.serial);
    assert_eq!(world.pinned_bytes(), (2 + 5 + 1) * support::page());
    drop(in_use);
    assert_eq!(world.pinned_bytes(), (5 + 1) * support::page());
}

#[test]
fn request_goes_alone_when_the_merger_cannot_be_registered() {
    let (cache, world) = open(Options::default(), 6 * support::page());
    let _in_use = get(&cache, 0..4);
    assert_eq!(get(&cache, 3..5).range(), world.arena.pages(3..5));
    assert!(matches!(
        try_get(&cache, 10..13, Access::empty()),
        Err(Error::PinLimit { .. })
    ));
}

#[test]
fn eviction_takes_the_least_recently_used_idle_entry() {
    let (cache, _) = open(Options::default().max_entries(4), usize::MAX);
    let in_use = get(&cache, 0..1);
    let serials = [1, 2, 3].map(|page| get(&cache, page..page + 1).serial);
    for page in [3, 1, 2] {
        drop(get(&cache, page..page + 1));
    }
    drop(get(&cache, 4..5));
    assert_eq!(cache.statistics().evictions, 1);
    assert_eq!(
        [0, 1, 2].map(|page| get(&cache, page..page + 1).serial),
        [in_use.serial, serials[0], serials[1]]
    );
    assert_ne!(get(&cache, 3..4).serial, serials[2]);
}

#[test]
fn hits_do_not_wait_for_a_miss() {
    let (cache, world) = open(Options::default(), usize::MAX);
    let serial = get(&cache, 0..1).serial;
    thread::scope(|scope| {
        scope.spawn(|| try_get(&cache, 5..6, Access::WINDOW_BIND).unwrap().serial);
        world.gate.wait();
        let during = get(&cache, 0..1).serial;
        world.gate.wait();
        assert_eq!(during, serial);
    });
}

#[test]
fn replacement_between_the_pin_and_the_insertion_is_not_cached() {
    let (cache, world) = open(Options::default(), usize::MAX);
    thread::scope(|scope| {
        scope.spawn(|| try_get(&cache, 0..1, Access::WINDOW_BIND).unwrap().serial);
        world.gate.wait();
        world.replace(0..1);
        world.gate.wait();
    });
    assert_eq!((cache.statistics().entries, world.pinned_bytes()), (0, 0));
}

#[test]
fn range_that_is_invalidated_during_its_miss_is_not_cached() {
    for (invalidated, entries) in [(0..1, 0), (1..2, 1)] {
        let (cache, world) = open(Options::default(), usize::MAX);
        let range = world.arena.pages(invalidated);
        thread::scope(|scope| {
            scope.spawn(|| try_get(&cache, 0..1, Access::WINDOW_BIND).unwrap().serial);
            world.gate.wait();
            cache.invalidate(range.start, range.len());
            world.gate.wait();
        });
        assert_eq!(cache.statistics().entries, entries);
    }
}

#[test]
fn merging_can_be_bounded_or_turned_off() {
    let page = support::page();
    for (limit, merged) in [(0, 1..3), (2 * page, 1..3), (3 * page, 0..3)] {
        let (cache, world) = open(Options::default().max_merged_bytes(limit), usize::MAX);
        drop(try_get(&cache, 0..2, Access::REMOTE_WRITE));
        let handle = get(&cache, 1..3);
        assert_eq!(handle.access().is_empty(), merged == (1..3));
        assert_eq!(handle.range(), world.arena.pages(merged));
    }
}

#[test]
fn owned_handle_outlives_its_cache() {
    let (cache, world) = open(Options::default().thread(true), usize::MAX);
    let handle = OwnedHandle::from(get(&cache, 0..2));
    drop(cache);
    assert_eq!(handle.range(), world.arena.pages(0..2));
    assert_eq!(world.pinned_bytes(), 2 * support::page());
    thread::spawn(move || drop(handle)).join().unwrap();
    assert_eq!((world.pinned_bytes(), Arc::strong_count(&world)), (0, 1));
}

#[test]
fn empty_requests_share_one_registration_whatever_their_address() {
    let (cache, ledger) = Ledger::open(Options::default());
    for address in [0, 1, usize::MAX] {
        assert_eq!(*cache.get(address, 0, Access::REMOTE_READ).unwrap(), 1);
    }
    assert_eq!(ledger.accounts().pinned_bytes, support::page());
}

#[test]
fn full_backend_evicts_and_the_last_error_names_its_limit() {
    for (errno, limit) in [(libc::ENOMEM, "RLIMIT_MEMLOCK"), (libc::EAGAIN, "rdma.max")] {
        let ((cache, ledger), arena) = (Ledger::open(Options::default()), Arena::new(30));
        ledger.accounts().limit = Some((10, errno));
        let get = |page| cache.get(arena.pages(page..page + 1).start, 1, Access::empty());
        (0..20).for_each(|page| drop(get(page).unwrap()));
        assert_eq!(cache.statistics().entries, 10);
        let _held: Vec<_> = (20..30).map(|page| get(page).unwrap()).collect();
        let error = get(0).unwrap_err();
        assert_eq!(error.errno(), errno);
        assert!(error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn threads_never_get_pages_that_were_replaced_before_they_asked() {
    let (cache, world) = open(Options::default().max_entries(6).thread(true), usize::MAX);
    thread::scope(|scope| {
        for thread in 0..3 {
            let (cache, world) = (&cache, &world);
            scope.spawn(move || {
                for round in 0..20_000usize {
                    let page = (round / 4 * (2 * thread + 5)) % (PAGES - 1);
                    if thread == 0 && round % 16 == 0 {
                        world.replace(page..page + 1);
                    }
                    let before = world.versions[page].load(SeqCst);
                    let handle = get(cache, page..page + 1 + usize::from(round % 64 == 0));
                    // A pin made after the kernel's last word, but before the count, is fresh too.
                    assert!(handle.versions[page] + 1 >= before / 2 * 2);
                    assert!(world.live.lock().unwrap().contains_key(&handle.serial));
                }
            });
        }
    });
    assert!(cache.statistics().hits > 0 && cache.statistics().invalidations.cleared > 0);
    drop(cache);
    assert_eq!(world.pinned_bytes(), 0);
}

#[test]
fn at_the_modules_limit_lookups_miss() {
    let (cache, world) = open(Options::default(), usize::MAX);
    let hog = Monitor::open().unwrap();
    let mut watches: Vec<_> = std::iter::from_fn(|| hog.watch(1..2, Repeat::Once).ok()).collect();
    let first = get(&cache, 0..1).serial;
    assert_ne!(get(&cache, 0..1).serial, first);
    assert_eq!(world.pinned_bytes(), 0);
    // With room for one watch, the cache keeps the latest entry.
    hog.unwatch_all(watches.pop());
    for page in 0..3 {
        let cached = get(&cache, page..page + 1).serial;
        assert_eq!(get(&cache, page..page + 1).serial, cached);
    }
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: It passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The requirements are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The requirements are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn hit_allocates_nothing() {
    let (cache, _) = open(Options::default(), usize::MAX);
    drop(get(&cache, 0..4));
    let after_miss = ALLOCATIONS.get();
    assert_ne!(after_miss, 0);
    drop(get(&cache, 2..3));
    assert_eq!(ALLOCATIONS.get(), after_miss);
}
