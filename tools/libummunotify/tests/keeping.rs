// SPDX-License-Identifier: BSD-2-Clause

//! Keeping registrations through needless reports, with real pins.

#![cfg(feature = "verbs")]

mod support;

use std::{fs, io, ops::Range, ptr::null_mut, thread};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use support::{Arena, Ledger, page};
use ummunotify::{Access, Cache, Monitor, Options, Repeat, Verdict, verbs::Verbs};

const ACCESSES: [Access; 2] = [Access::empty(), Access::LOCAL_WRITE];

/// Shared memory, which keeps its pages when they are dropped from the page tables.
struct Memory(Range<usize>);

impl Memory {
    fn new(pages: usize) -> Self {
        let (size, rights) = (pages * page(), ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::SHARED | MapFlags::POPULATE;
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, rights, flags) }.unwrap();
        Self(start as usize..start as usize + size)
    }

    fn page(&self, number: usize) -> usize {
        self.0.start + number * page()
    }

    fn advise(&self, pages: Range<usize>, advice: Advice) {
        // SAFETY: The pages are ours, and hold nothing.
        unsafe { mm::madvise(self.page(pages.start) as _, pages.len() * page(), advice) }.unwrap();
    }

    fn report_needlessly(&self, pages: Range<usize>) {
        self.advise(pages, Advice::LinuxDontNeed);
    }

    fn replace(&self, pages: Range<usize>) {
        self.advise(pages, Advice::LinuxRemove);
    }

    fn key(&self, cache: &Cache<Verbs>, access: Access) -> u32 {
        let handle = cache.get(self.0.start, self.0.len(), access);
        handle.unwrap().local_key()
    }
}

fn open() -> Cache<Verbs> {
    Cache::new(Verbs::open(None).unwrap(), Options::default().strict(true)).unwrap()
}

fn seals_made() -> u64 {
    Monitor::open().unwrap().counts().unwrap().seals
}

#[test]
fn buffer_is_registered_twice_however_often_it_is_reported_needlessly() {
    for (access, progresses) in ACCESSES.into_iter().zip([false, true]) {
        let (cache, memory) = (open(), Memory::new(200));
        for step in 0..100 {
            memory.key(&cache, access);
            memory.report_needlessly(step..step + 70);
            if progresses {
                assert_eq!(cache.progress(), usize::from(step == 0));
            }
        }
        memory.key(&cache, access);
        let statistics = cache.statistics();
        assert_eq!((statistics.misses, statistics.hits), (2, 99));
        assert_eq!((statistics.kept, statistics.invalidations.cleared), (99, 1));
    }
}

#[test]
fn many_buffers_are_kept_though_their_events_come_late() {
    let (cache, memory) = (open(), Memory::new(600));
    for _ in 0..5 {
        for number in (0..300).rev() {
            drop(
                cache
                    .get(memory.page(2 * number), 1, Access::empty())
                    .unwrap(),
            );
        }
        memory.report_needlessly(0..600);
    }
    assert_eq!(cache.statistics().misses, 2 * 300);
}

#[test]
fn kept_buffer_is_lost_and_unpinned_when_a_page_is_replaced() {
    for access in ACCESSES {
        let (cache, memory) = (open(), Memory::new(200));
        memory.key(&cache, access);
        memory.report_needlessly(0..1);
        let sealed = memory.key(&cache, access);
        memory.report_needlessly(0..1);
        memory.replace(199..200);
        assert_ne!(memory.key(&cache, access), sealed);
        memory.replace(0..200);
        assert_eq!(cache.progress(), 1);
        assert_eq!(cache.statistics().pinned_bytes, 0);
    }
}

#[test]
fn progress_does_not_bring_discarded_memory_back() {
    let (cache, memory) = (open(), Memory::new(200));
    drop(
        cache
            .get(memory.0.start, memory.0.len(), Access::LOCAL_WRITE)
            .map(|it| it.seal().unwrap()),
    );
    memory.replace(0..200);
    assert_eq!(cache.progress(), 1);
    let mut resident = [0u8; 200];
    // SAFETY: The array has a byte for each page.
    let status = unsafe { libc::mincore(memory.0.start as _, memory.0.len(), &mut resident[0]) };
    assert_eq!((status, resident), (0, [0; 200]));
}

#[test]
fn pages_that_really_change_are_sealed_ever_more_rarely() {
    let (cache, memory, before) = (open(), Memory::new(4), seals_made());
    for _ in 0..400 {
        memory.key(&cache, Access::LOCAL_WRITE);
        memory.replace(0..4);
    }
    // After pauses of 0, 4, 16, 64 and 256 registrations.
    assert_eq!((cache.statistics().misses, seals_made() - before), (400, 5));
}

#[test]
fn a_freed_buffer_leaves_no_pause_for_the_next_in_its_place() {
    let (cache, memory) = (open(), Memory::new(4));
    let (rights, flags) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::SHARED | MapFlags::FIXED,
    );
    for reports in [1, 1, 1, 20] {
        // SAFETY: The addresses are ours, and hold nothing.
        unsafe { mm::mmap_anonymous(memory.0.start as _, memory.0.len(), rights, flags) }.unwrap();
        let before = cache.statistics().misses;
        memory.key(&cache, Access::LOCAL_WRITE);
        for _ in 0..reports {
            memory.report_needlessly(0..4);
            memory.key(&cache, Access::LOCAL_WRITE);
        }
        assert_eq!(cache.statistics().misses - before, 2);
    }
}

/// Runs `act` when the next new mapping would end where a watched buffer starts, a page above the
/// start of a huge page. Says whether the watch is still valid.
fn watch_survives_a_neighbour(monitor: &Monitor, act: impl FnOnce()) -> bool {
    let map = |size, rights| {
        // SAFETY: The kernel picks addresses that nothing else uses.
        unsafe { mm::mmap_anonymous(null_mut(), size, rights, MapFlags::PRIVATE) }.unwrap() as usize
    };
    // SAFETY: The callers below pass what `map` gave them, and do not use it again.
    let unmap = |start, size| unsafe { mm::munmap(start as _, size) }.unwrap();
    // Growing it later would make a mapping.
    let mut fillers = Vec::with_capacity(1 << 20);
    let huge = page() * page() / size_of::<u64>();
    let room = map(4 * huge, ProtFlags::READ | ProtFlags::WRITE);
    let buffer = (room + huge).next_multiple_of(huge) + page()..room + 4 * huge;
    unmap(room, buffer.start - room);
    // SAFETY: The byte is ours, and mapped.
    unsafe { (buffer.start as *mut u8).write_volatile(1) };
    let watch = monitor.watch(buffer.clone(), Repeat::Once).unwrap();

    // The kernel takes the highest room that is free, so this fills all that is above the buffer.
    while fillers.last().is_none_or(|last| *last > buffer.start) {
        fillers.push(map(page(), ProtFlags::READ));
    }
    assert_eq!(fillers.pop(), Some(buffer.start - page()));
    unmap(buffer.start - page(), page());

    act();
    let is_valid = watch.is_valid();
    for filler in fillers {
        unmap(filler, page());
    }
    unmap(buffer.start, buffer.len());
    is_valid
}

#[test]
fn own_mappings_invalidate_no_buffer_beside_them() {
    let (monitor, elsewhere) = (Monitor::open().unwrap(), Arena::new(1));
    let (cache, _) = Ledger::open(Options::default());
    let first_miss = || drop(cache.get(elsewhere.pages(0..1).start, 1, Access::empty()));
    let open_and_close = || drop(Ledger::open(Options::default()));
    let survived = [
        watch_survives_a_neighbour(&monitor, first_miss),
        watch_survives_a_neighbour(&monitor, open_and_close),
    ];
    assert_eq!(survived, [true; 2]);
}

#[test]
fn nothing_is_sealed_for_a_backend_that_may_not_pin() {
    let ((cache, ledger), arena) = (Ledger::open(Options::default()), Arena::new(1));
    for _ in 0..5 {
        let handle = cache.get(arena.pages(0..1).start, 1, Access::empty());
        assert!(handle.unwrap().seal().is_err());
        arena.discard(0..1);
    }
    assert_eq!(ledger.accounts().registrations, 5);
}

#[test]
fn threads_that_meet_one_needless_report_all_keep_the_buffer() {
    let (cache, memory) = (open(), Memory::new(2000));
    let handle = cache.get(memory.0.start, memory.0.len(), Access::LOCAL_WRITE);
    handle.unwrap().seal().unwrap();
    for _ in 0..20 {
        memory.report_needlessly(0..2000);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| memory.key(&cache, Access::LOCAL_WRITE));
            }
        });
    }
    assert_eq!(
        (cache.statistics().misses, cache.statistics().kept),
        (1, 20)
    );
}

#[test]
fn handle_tells_what_became_of_each_part() {
    let (cache, memory) = (open(), Memory::new(4));
    let get = |first| cache.get(memory.page(first), 3 * page(), Access::LOCAL_WRITE);
    let window = get(0).unwrap();
    let verdicts = || [0, 1, 2, 3].map(|number| window.check(memory.page(number), 1));
    use Verdict::*;
    window.seal().unwrap();
    memory.report_needlessly(0..3);
    assert_eq!(verdicts(), [Same, Same, Same, Unknown]);
    memory.replace(1..2);
    // SAFETY: The page is ours, and is not used again.
    unsafe { mm::munmap(memory.page(2) as _, page()) }.unwrap();
    cache.progress();
    assert_eq!(verdicts(), [Same, Replaced, Unmapped, Unknown]);

    let unsealed = cache.get(memory.page(3), 1, Access::empty()).unwrap();
    assert_eq!(unsealed.check(memory.page(3), 1), Same);
    memory.report_needlessly(3..4);
    assert_eq!(unsealed.check(memory.page(3), 1), Unknown);
    let refusal = unsealed.seal().unwrap_err().errno();
    assert_eq!(refusal, libc::ESTALE);
}

#[test]
fn seal_past_the_limit_is_refused_and_leaves_the_watch_as_it_was() -> io::Result<()> {
    let (monitor, memory) = (Monitor::open().unwrap(), Memory::new(8));
    let watch = monitor.watch(memory.0.clone(), Repeat::Once).unwrap();
    let parameter = "/sys/module/ummunotify/parameters/max_user_pages";
    let limit = fs::read_to_string(parameter)?;
    fs::write(parameter, "1")?;
    let sealed = watch.seal(true);
    fs::write(parameter, limit)?;
    assert!(matches!(sealed, Err(ummunotify::Error::Limit)));
    assert!(watch.is_valid() && !watch.is_sealed());
    memory.report_needlessly(0..1);
    assert!(!watch.recheck() && !watch.may_be_valid());
    Ok(())
}
