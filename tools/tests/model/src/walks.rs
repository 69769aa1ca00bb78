// SPDX-License-Identifier: GPL-2.0

//! Walks that pause, while other threads add, remove, read and invalidate.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use proptest::prelude::*;

use crate::{
    client::{Client, Status, byte, covers, device, notify},
    engine::walk::STEP,
    os::{LINGERING, LONGEST_HOLD, ON_YIELD, index::GROUPS, interface::Change, listener},
    protocol::{
        event::{Kind, Span},
        words::Word,
    },
    seeded,
    uapi::*,
};

const FILES: usize = 3;
/// This one asks for changes of protection.
const ASKING: usize = 2;

#[derive(Clone, Debug)]
enum Call {
    Watch(usize, Span, Kind, u64),
    Unwatch(usize, prop::sample::Index),
    Rewatch(usize, prop::sample::Index, Span, Kind),
    Read(usize),
    Invalidate(Span, bool),
}

struct Watched {
    span: Span,
    kind: Kind,
    status: Status,
    /// An invalidation that counts for it has begun.
    touched: bool,
    /// Those that have returned, and that no event has covered yet.
    owed: Vec<Span>,
    events: Vec<ummunotify_event>,
}

struct World {
    files: Vec<Client>,
    watches: RefCell<BTreeMap<(usize, u64), Watched>>,
    cookies: RefCell<std::ops::RangeFrom<u64>>,
    calls: RefCell<VecDeque<Call>>,
}

impl World {
    /// Makes the next call. If that yields, the one after it runs there.
    fn call(self: &Rc<Self>) -> bool {
        let Some(call) = self.calls.borrow_mut().pop_front() else {
            return false;
        };
        self.run_next_at_a_yield();
        match call {
            Call::Watch(file, span, kind, count) => {
                (0..count).for_each(|_| self.watch(file, span, kind))
            }
            Call::Unwatch(file, which) => self.end(file, which, |cookie| {
                self.files[file].0.remove(&[cookie], &mut 0).unwrap();
            }),
            Call::Rewatch(file, which, span, kind) => self.end(file, which, |cookie| {
                let status = self.files[file].rewatch(cookie + 1, span, kind);
                self.note((file, cookie + 1), span, kind, status);
            }),
            Call::Read(file) => self.read(file),
            Call::Invalidate(span, protection) => self.invalidate(span, protection),
        }
        true
    }

    fn run_next_at_a_yield(self: &Rc<Self>) {
        let world = Rc::downgrade(self);
        ON_YIELD.set(Some(Box::new(move || {
            world.upgrade().map(|world| world.call());
        })));
    }

    fn watch(&self, file: usize, span: Span, kind: Kind) {
        let cookie = self.cookies.borrow_mut().next().unwrap() << 8;
        let status = self.files[file].watch(cookie, span, kind);
        self.note((file, cookie), span, kind, status);
    }

    fn note(&self, key: (usize, u64), span: Span, kind: Kind, status: Status) {
        let (touched, owed, events) = Default::default();
        let watched = Watched {
            span,
            kind,
            status,
            touched,
            owed,
            events,
        };
        self.watches.borrow_mut().insert(key, watched);
    }

    fn end(&self, file: usize, which: prop::sample::Index, how: impl FnOnce(u64)) {
        let mut watches = self.watches.borrow_mut();
        let keys: Vec<_> = watches
            .keys()
            .copied()
            .filter(|key| key.0 == file)
            .collect();
        if keys.is_empty() {
            return;
        }
        let key = *which.get(&keys);
        let status = watches.remove(&key).unwrap().status;
        drop(watches);
        how(key.1);
        assert!(!self.files[file].is_valid(status));
    }

    fn read(&self, file: usize) {
        for event in self.files[file].events() {
            let key = (file, event.user_cookie_counter);
            if let Some(watched) = self.watches.borrow_mut().get_mut(&key) {
                watched.owed.retain(|span| !covers(&event, key.1, *span));
                watched.events.push(event);
            }
        }
    }

    fn invalidate(&self, span: Span, protection: bool) {
        let counts = |file| !protection || file == ASKING;
        // A walk that is under way may put this one off until after more watches are added.
        let mut earlier = Vec::new();
        for (key, watched) in self.watches.borrow_mut().iter_mut() {
            if counts(key.0) && watched.span.overlaps(span) {
                let was_valid = self.files[key.0].is_valid(watched.status);
                earlier.push((*key, watched.events.len(), was_valid));
                watched.touched = true;
            }
        }
        let counters: Vec<_> = self
            .files
            .iter()
            .map(|file| file.counter().load())
            .collect();
        let change = if protection {
            Change::PageProtection
        } else {
            Change::Clear
        };
        notify(span, change, true);

        let mut watches = self.watches.borrow_mut();
        for (key, watched) in watches.iter_mut() {
            watched.touched |= counts(key.0) && watched.span.overlaps(span);
        }
        for ((file, cookie), events, was_valid) in earlier {
            let Some(watched) = watches.get_mut(&(file, cookie)) else {
                continue;
            };
            assert!(!self.files[file].is_valid(watched.status), "stale");
            let counter = self.files[file].counter().load();
            assert!(
                counter > if was_valid { counters[file] } else { 0 },
                "not told"
            );
            let (start, end) = (
                span.start.max(watched.span.start),
                span.end.min(watched.span.end),
            );
            let part = Span { start, end };
            if !watched.events[events..]
                .iter()
                .any(|event| covers(event, cookie, part))
            {
                watched.owed.push(part);
            }
        }
    }
}

fn call() -> impl Strategy<Value = Call> {
    let span = || {
        (0..24u64, 1..16u64).prop_map(|(start, len)| Span {
            start,
            end: start + len,
        })
    };
    let kind = || prop::sample::select(&[Kind::Extended, Kind::OneShot]);
    prop_oneof![
        (0..FILES, span(), kind(), 1..30u64).prop_map(|(a, b, c, d)| Call::Watch(a, b, c, d)),
        (0..FILES, any::<prop::sample::Index>()).prop_map(|(a, b)| Call::Unwatch(a, b)),
        (0..FILES, any::<prop::sample::Index>(), span(), kind())
            .prop_map(|(a, b, c, d)| Call::Rewatch(a, b, c, d)),
        (0..FILES).prop_map(Call::Read),
        (span(), prop::bool::weighted(0.2)).prop_map(|(a, b)| Call::Invalidate(a, b)),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_is_stale_lost_or_needless(calls in prop::collection::vec(call(), 1..40)) {
        let device = device();
        let open = |file| Client::with_ring(&device, [0, 4, 64][file], file == ASKING);
        let world = Rc::new(World {
            files: (0..FILES).map(open).collect(),
            watches: Default::default(),
            cookies: (0..).into(),
            calls: RefCell::new(calls.into()),
        });
        while world.call() {}
        (0..FILES).for_each(|file| world.read(file));
        for ((file, _), watched) in world.watches.borrow().iter() {
            prop_assert!(watched.touched || world.files[*file].is_valid(watched.status));
            match watched.kind {
                Kind::OneShot => {
                    let is_valid = world.files[*file].is_valid(watched.status);
                    prop_assert_eq!(watched.events.len(), usize::from(!is_valid));
                }
                _ => prop_assert_eq!(&watched.owed, &[]),
            }
        }
    }
}

const MANY: u64 = 400;
const WHOLE: Span = Span {
    start: 0,
    end: 1000,
};

fn crowded(ring_slots: usize) -> Client {
    let client = Client::with_ring(&device(), ring_slots, true);
    for cookie in 0..MANY {
        client.watch(cookie, WHOLE, Kind::Extended);
    }
    client
}

#[test]
fn no_hold_of_the_lock_grows_with_the_watches() {
    let client = crowded(4);
    notify(WHOLE, Change::Clear, true);
    assert_eq!(client.events().len() as u64, MANY);
    listener().release();
    drop(client);
    assert!((STEP..=4 * STEP).contains(&LONGEST_HOLD.get()));
}

#[test]
fn second_invalidation_does_not_return_before_the_first_has_told_the_file() {
    let client = Rc::new(Client::with_ring(&device(), 0, false));
    let first = client.watch(MANY, WHOLE, Kind::OneShot);
    let watch = |cookie| client.watch(cookie, byte(5), Kind::OneShot);
    let statuses: Vec<_> = (0..MANY).map(watch).collect();
    let racing = Rc::downgrade(&client);
    // By then the one watch of byte 0 has been visited, and has left the tree.
    ON_YIELD.set(Some(Box::new(move || {
        let racing = racing.upgrade().unwrap();
        assert_eq!(
            (racing.is_valid(first), racing.counter().load()),
            (false, 0)
        );
        notify(byte(0), Change::Clear, true);
        assert_eq!(racing.counter().load(), 1);
    })));
    notify(byte(5), Change::Clear, true);
    assert!(ON_YIELD.take().is_none());
    assert!(statuses.iter().all(|status| !client.is_valid(*status)));
    assert_eq!(client.counter().load(), 1);
}

#[test]
fn page_by_page_invalidation_visits_each_watch_a_bounded_number_of_times() {
    for (ring_slots, change) in [0, 1024]
        .into_iter()
        .zip([Change::Clear, Change::PageProtection])
    {
        let client = crowded(ring_slots);
        for page in 0..500 {
            let before = client.counter().load();
            notify(byte(page), change, true);
            notify(byte(page), change, false);
            assert!(client.counter().load() - before <= 1);
        }
        assert!(client.0.statistics().tally.visits <= 64 * MANY + 1000 * STEP as u64);
        let events = client.events();
        let condemns = |event: &&ummunotify_event| {
            covers(event, event.user_cookie_counter, WHOLE)
                && event.flags & UMMUNOTIFY_CAUSE_MASK != UMMUNOTIFY_CAUSE_PROTECTION
        };
        assert_eq!(events.iter().filter(condemns).count(), MANY as usize - STEP);
        // Reading made them as good as new.
        notify(byte(7), Change::Clear, true);
        let events = client.events();
        assert!(
            events
                .iter()
                .all(|event| (event.hint_start, event.hint_end) == (7, 8))
        );
        assert_eq!(events.len() as u64, MANY);
    }
}

#[test]
fn change_of_protection_visits_only_the_files_that_ask() {
    let device = device();
    let [quiet, asking] = [(); 2].map(|()| Client::open(&device));
    for cookie in 0..MANY {
        quiet.0.add_region(cookie, WHOLE).unwrap();
        asking.0.add_region(cookie, WHOLE).unwrap();
    }
    asking.set_up(0, true);
    notify(WHOLE, Change::PageProtection, true);
    assert_eq!(quiet.0.statistics().tally.visits, 0);
    assert_eq!(asking.0.statistics().pending, MANY);
}

#[test]
fn death_is_news_to_every_file() {
    let device = device();
    let files: Vec<_> = (0..3 * STEP)
        .map(|_| Client::with_ring(&device, 0, false))
        .collect();
    let status = files[STEP].watch(1, WHOLE, Kind::Extended);
    listener().release();
    listener().release();
    assert!(!files[STEP].is_valid(status));
    assert!(
        files
            .iter()
            .all(|file| file.counter().load() == 1 && file.0.statistics().dead)
    );
}

#[test]
fn loop_of_open_and_close_piles_up_no_notifiers() {
    let device = device();
    let mut most = 0;
    for _ in 0..5000 {
        Client::open(&device).0.attach(None).unwrap();
        most = most.max(LINGERING.with_borrow(Vec::len));
    }
    assert!((4096..4200).contains(&most));
}

#[test]
fn device_is_not_gone_before_its_notifiers_are_freed() {
    let device = device();
    Client::open(&device).0.attach(None).unwrap();
    assert_eq!(LINGERING.with_borrow(Vec::len), 1);
    drop(device);
    assert_eq!(LINGERING.with_borrow(Vec::len), 0);
}

#[test]
fn file_keeps_its_id_while_more_files_than_ids_come_and_go() {
    let device = device();
    let first = Client::with_ring(&device, 0, false);
    first.watch(1, WHOLE, Kind::Extended);
    for _ in 0..=GROUPS {
        Client::open(&device).0.add_region(1, WHOLE).unwrap();
    }
    notify(WHOLE, Change::Clear, true);
    assert_eq!(first.events().len(), 1);
}
