// SPDX-License-Identifier: BSD-2-Clause

//! What the cache costs, by counting: bytes registered, bytes pinned, work in a miss, and memory.

mod support;

use std::{collections::VecDeque, ops::Range};

use proptest::prelude::*;
use support::{Arena, Ledger, field, page, seeded};
use ummunotify::{Access, Cache, Handle, Options};

/// Nothing is mapped here, so nothing is invalidated.
const NOWHERE: usize = 1 << 44;

fn whole_pages(range: &Range<usize>) -> usize {
    range.end.next_multiple_of(page()) - range.start / page() * page()
}

fn get<'a>(cache: &'a Cache<Ledger>, range: &Range<usize>) -> Handle<'a, Ledger> {
    cache
        .get(range.start, range.len(), Access::empty())
        .unwrap()
}

fn nth_page(start: usize, index: usize) -> Range<usize> {
    start + index * page()..start + (index + 1) * page()
}

/// Requests of at least a page each, which creep through a buffer in some order.
fn pattern() -> impl Strategy<Value = Vec<Range<usize>>> {
    let order = |count: usize| {
        let forward: Vec<_> = (0..count).collect();
        let sorted = |key: fn(usize, usize) -> usize| {
            let mut indices = forward.clone();
            indices.sort_by_key(|index| key(*index, count));
            Just(indices)
        };
        prop_oneof![
            sorted(|index, _| index),
            sorted(|index, count| count - index),
            sorted(|index, count| index.abs_diff(count / 2)),
            sorted(|index, _| index % 2),
            sorted(|index, _| (index + 1).trailing_zeros() as usize),
            Just(forward.clone()).prop_shuffle(),
        ]
    };
    let shape = (page()..20 * page(), 1..=4usize, 0..page(), 0..3usize);
    ((2..80usize).prop_flat_map(order), shape).prop_map(
        |(order, (length, quarters, offset, swell))| {
            let request = |index: usize| {
                let start = NOWHERE + offset + index * length * quarters / 4;
                start..start + length * (1 + swell * usize::from(index % 7 == 0))
            };
            order.into_iter().map(request).collect()
        },
    )
}

#[derive(Clone, Debug)]
enum Step {
    Get(Range<usize>, Access),
    Invalidate(Range<usize>),
}

/// Steps on a grid that crosses a boundary at each level of the directory, or has a tag.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let middle = prop::sample::select(vec![NOWHERE, 1 << 48, (0x5a << 56) + NOWHERE]);
    let unit = prop::sample::select(vec![1, 5, 64, 4099, 1 << 18]);
    (middle, unit).prop_flat_map(|(middle, unit)| {
        let at = move |index: usize| middle - 16 * unit * page() + index * unit * page();
        let span = move |(from, count)| at(from)..at(from + count);
        let range = move || (0..32usize, 1..9usize).prop_map(span);
        let flags = vec![
            Access::empty(),
            Access::LOCAL_WRITE,
            Access::REMOTE_READ,
            Access::LOCAL_WRITE | Access::RELAXED_ORDERING,
        ];
        let request = (range(), prop::sample::select(flags));
        let step = prop_oneof![
            8 => request.prop_map(|(range, access)| Step::Get(range, access)),
            1 => range().prop_map(Step::Invalidate),
        ];
        prop::collection::vec(step, 1..60)
    })
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn registered_and_pinned_bytes_stay_within_their_bounds(
        requests in pattern(),
        in_flight in 0..20usize,
        max_pages in prop::option::of(1..600usize),
        flush_every in 20..200usize,
    ) {
        let max_bytes = max_pages.map_or(usize::MAX / 2, |pages| pages * page());
        let (cache, ledger) = Ledger::open(Options::default().max_bytes(max_bytes));
        let (mut held, mut asked) = (VecDeque::new(), 0);
        for (index, request) in requests.iter().enumerate() {
            let pinned = ledger.accounts().pinned_bytes;
            ledger.accounts().peak_bytes = pinned;
            held.push_back((get(&cache, request), whole_pages(request)));
            asked += request.len();
            let in_use: usize = held.iter().map(|(_, bytes)| bytes).sum();
            prop_assert!(ledger.accounts().registered_bytes <= 3 * asked);
            prop_assert!(ledger.accounts().peak_bytes <= max_bytes + in_use);
            held.drain(..held.len().saturating_sub(in_flight));
            if (index + 1) % flush_every == 0 {
                cache.flush();
            }
        }
    }

    #[test]
    fn without_a_limit_the_second_pass_only_hits(requests in pattern()) {
        let (cache, ledger) = Ledger::open(Options::default());
        let pass = || {
            requests.iter().for_each(|request| drop(get(&cache, request)));
            ledger.accounts().registrations
        };
        prop_assert_eq!(pass(), pass());
    }

    #[test]
    fn lookup_hits_exactly_when_some_registration_would_do(
        steps in steps(),
        max_entries in 2..40usize,
        merging: bool,
        separate: bool,
    ) {
        let options = Options::default().max_entries(max_entries).separate_rights(separate);
        let merged_bytes = if merging { usize::MAX } else { 0 };
        let (cache, ledger) = Ledger::open(options.max_merged_bytes(merged_bytes));
        let exact = if separate { Access::all() | Access::OPTIONAL } else { Access::OPTIONAL };
        for step in steps {
            match step {
                Step::Get(range, access) => {
                    let would_do = |(has, rights): &(Range<usize>, Access)| {
                        has.start <= range.start && range.end <= has.end
                            && rights.contains(access) && *rights & exact == access & exact
                    };
                    let expected = ledger.accounts().live.values().any(would_do);
                    let found = cache.find(range.start, range.len(), access).is_some();
                    prop_assert_eq!(found, expected);
                    let serial = *cache.get(range.start, range.len(), access).unwrap();
                    prop_assert!(would_do(&ledger.accounts().live[&serial]));
                }
                Step::Invalidate(range) => {
                    let mut spared = ledger.accounts().live.clone();
                    spared.retain(|_, (has, _)| has.end <= range.start || range.end <= has.start);
                    cache.invalidate(range.start, range.len());
                    prop_assert_eq!(&ledger.accounts().live, &spared);
                }
            }
        }
    }
}

#[test]
fn miss_unpins_few_of_many_dead_entries_and_progress_the_rest() {
    let ((cache, ledger), arena) = (Ledger::open(Options::default()), Arena::new(3000));
    (0..3000).for_each(|index| drop(get(&cache, &arena.pages(index..index + 1))));
    arena.discard(0..3000);
    drop(get(&cache, &nth_page(NOWHERE, 0)));
    let dead = ledger.accounts().live.len() - 1;
    assert!((2900..3000).contains(&dead), "{dead}");
    assert_eq!((cache.progress(), cache.statistics().entries), (dead, 1));
}

#[test]
fn entries_in_use_are_passed_over_once_and_can_be_evicted_after_their_release() {
    let (cache, ledger) = Ledger::open(Options::default().max_entries(1001));
    let held: Vec<_> = (0..1000)
        .map(|index| get(&cache, &nth_page(NOWHERE, index)))
        .collect();
    let is_cached = |index| {
        let range = nth_page(NOWHERE, index);
        *get(&cache, &range)
            == cache
                .find(range.start, 1, Access::empty())
                .map_or(0, |found| *found)
    };
    // Each miss looks at only so many. If the next looked at the same ones, none would be cached.
    let uncached = (1000..1100).filter(|index| !is_cached(*index)).count();
    assert!((1..20).contains(&uncached), "{uncached}");
    drop(held);
    assert!((1100..2101).all(is_cached));
    let oldest = ledger
        .accounts()
        .live
        .values()
        .map(|(range, _)| range.start)
        .min();
    assert_eq!(oldest, Some(nth_page(NOWHERE, 1100).start));
}

#[test]
fn full_backend_finds_the_one_idle_entry_behind_many_in_use() {
    let (cache, ledger) = Ledger::open(Options::default());
    ledger.accounts().limit = Some((1001, libc::ENOMEM));
    let _held: Vec<_> = (0..1000)
        .map(|index| get(&cache, &nth_page(NOWHERE, index)))
        .collect();
    (1000..1002).for_each(|index| drop(get(&cache, &nth_page(NOWHERE, index))));
    assert_eq!(cache.statistics().evictions, 1);
}

#[test]
fn request_that_no_eviction_helps_is_tried_few_times() {
    for errno in [libc::ENOMEM, libc::EAGAIN] {
        let (cache, ledger) = Ledger::open(Options::default());
        (1..=1000).for_each(|index| drop(get(&cache, &nth_page(NOWHERE, index))));
        ledger.accounts().limit = Some((0, errno));
        assert!(cache.get(NOWHERE, 1, Access::empty()).is_err());
        assert!(ledger.accounts().refusals <= 12);
    }
}

/// Resident bytes, less what the allocator has only not handed back yet.
fn resident() -> usize {
    // SAFETY: It has no requirements.
    unsafe { libc::malloc_trim(0) };
    field("/proc/self/status", "RssAnon:") * 1024
}

#[test]
fn memory_follows_the_entries_that_are_cached_now() {
    const ENTRIES: usize = 10_000;
    // The allocator's own memory would otherwise move in steps of a huge page.
    // SAFETY: The call takes no pointer.
    let status = unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize) };
    assert_eq!(status, 0);
    let (cache, _) = Ledger::open(Options::default());
    let before = resident();
    // Scattered pages, and ranges of 64 MiB whose ends each need two nodes in each of two trees.
    for (stride, length, most) in [(2 << 20, 1, 2048), (128 << 20, 64 << 20, 5120)] {
        for start in (0..ENTRIES).map(|index| NOWHERE + index * stride + page()) {
            drop(get(&cache, &(start..start + length)));
        }
        let full = resident().saturating_sub(before);
        assert!(full < ENTRIES * most, "{full}");
        cache.flush();
        let empty = resident().saturating_sub(before);
        assert!(empty < full / 50 + 32 * page(), "{empty} of {full}");
    }
}
