// SPDX-License-Identifier: GPL-2.0

//! The module's notifier against the library's consumer. Each test names the barrier it needs.

use std::rc::Rc;

use loom::thread;

use crate::{
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
        model,
    },
    client::{Client, byte, covers, device, notify},
    consume::Pass,
    latch,
    os::{Word64, interface::Change},
    protocol::{
        event::{Kind, Span},
        words::Word,
    },
    uapi::ummunotify_event,
};

/// A ring of one slot. Watch 1 has the bytes from 10 to 19, and watch 2 those from 20 to 29.
fn client() -> Rc<Client> {
    let client = Client::with_ring(&device(), 1, false);
    for cookie in [1, 2] {
        let (start, end) = (cookie * 10, cookie * 10 + 10);
        client.watch(cookie, Span { start, end }, Kind::Extended);
    }
    Rc::new(client)
}

fn clear(address: u64) {
    notify(byte(address), Change::Clear, true);
}

fn drain(client: &Client) -> (Pass, Vec<ummunotify_event>) {
    let mut events = Vec::new();
    (client.consume(|event| events.push(event)), events)
}

fn is_of(event: &ummunotify_event, address: u64) -> bool {
    let expected = (address / 10, address, address + 1);
    (event.user_cookie_counter, event.hint_start, event.hint_end) == expected
}

/// Runs both sides at once. Loom finds a store that overtakes a load only if it may start with
/// either, so each gets a thread of its own.
fn race<S: 'static, A: 'static, B: 'static>(
    shared: &Rc<S>,
    kernel: impl FnOnce(&S) -> A + 'static,
    user: impl FnOnce(&S) -> B + 'static,
) -> (A, B) {
    let (for_kernel, for_user) = (Rc::clone(shared), Rc::clone(shared));
    let kernel = thread::spawn(move || kernel(&for_kernel));
    let user = thread::spawn(move || user(&for_user));
    (kernel.join().unwrap(), user.join().unwrap())
}

#[test]
fn a_and_c_published_record_is_whole_and_comes_with_its_counter() {
    model(|| {
        let ((), (pass, events)) = race(&client(), |_| clear(12), drain);
        assert!(events.iter().all(|event| is_of(event, 12)));
        assert!(events.len() as u64 >= pass.counter);
    });
}

#[test]
fn b_widening_reaches_the_copy_or_gets_an_event_of_its_own() {
    model(|| {
        let client = client();
        clear(12);
        let ((), (_, mut events)) = race(&client, |_| clear(15), drain);
        assert_eq!(events[0].hint_start, 12);
        events.extend(client.events());
        assert!(events.iter().any(|event| covers(event, 1, byte(15))));
    });
}

#[test]
fn b_covered_change_reaches_the_next_pin_or_gets_an_event_of_its_own() {
    model(|| {
        let shared = Rc::new((client(), Word64::new(1)));
        clear(12);
        let ((), (events, pinned)) = race(
            &shared,
            |(_, page_table)| {
                page_table.store(2);
                clear(12);
            },
            |(client, page_table)| (drain(client).1, page_table.load()),
        );
        assert_eq!(events.len(), 1);
        assert!(pinned == 2 || !shared.0.events().is_empty());
    });
}

#[test]
fn c_backlog_flag_comes_with_its_counter() {
    model(|| {
        let client = client();
        clear(12);
        let ((), (pass, events)) = race(&client, |_| clear(25), drain);
        assert!(is_of(&events[0], 12));
        assert!(pass.counter < 2 || pass.backlog);
    });
}

#[test]
fn c_status_word_is_dead_before_the_counter_moves() {
    model(|| {
        let client = client();
        let status = client.watch(3, byte(30), Kind::OneShot);
        let looks =
            move |client: &Client| (client.counter().load_acquire(), client.is_valid(status));
        assert_ne!(race(&client, |_| clear(30), looks).1, (1, true));
    });
}

/// Loom never lets a load see a later store, which is what D prevents. So this checks the ordering
/// itself: whoever reuses the slot must see all that the consumer did while it copied.
#[test]
fn d_copy_happens_before_reuse() {
    model(|| {
        let shared = Rc::new((client(), Word64::new(0)));
        clear(12);
        race(
            &shared,
            |(client, copied)| {
                clear(25);
                let was_copied = copied.load() == 1;
                assert!(was_copied || client.0.statistics().backlog == 1);
            },
            |(client, copied)| client.consume(|_| copied.store(1)),
        );
    });
}

#[test]
fn status_word_is_dead_once_the_call_returns_and_through_reuse() {
    model(|| {
        let shared = Rc::new((client(), Word64::new(0)));
        let status = shared.0.watch(3, byte(30), Kind::OneShot);
        race(
            &shared,
            |(client, returned)| {
                clear(30);
                returned.store_release(1);
                client.0.remove(&[3], &mut 0).unwrap();
                client.watch(3, byte(30), Kind::OneShot);
            },
            move |(client, returned)| {
                let dead = returned.load_acquire() == 1 || !client.is_valid(status);
                assert!(!dead || !client.is_valid(status));
            },
        );
    });
}

/// A cache of one entry, watch 1, behind a gate that starts open.
struct Gated {
    client: Rc<Client>,
    latch: AtomicU64,
    evicted: AtomicU64,
    /// The call that invalidates the entry has returned.
    returned: AtomicU64,
}

impl Gated {
    fn new() -> Rc<Self> {
        let [latch, evicted, returned] = [0; 3].map(AtomicU64::new);
        latch::open(&latch, 0);
        let client = client();
        Rc::new(Self {
            client,
            latch,
            evicted,
            returned,
        })
    }

    fn invalidate(&self) {
        clear(12);
        self.returned.store(1, Release);
    }

    fn sweep(&self) {
        let (pass, events) = drain(&self.client);
        self.evicted.store(events.len() as u64, Relaxed);
        latch::open(&self.latch, pass.counter);
    }

    fn is_stale_hit(&self) -> bool {
        self.returned.load(Acquire) == 1
            && latch::is_open(&self.latch, || &self.client.counter().0)
            && self.evicted.load(Relaxed) == 0
    }
}

#[test]
fn gate_is_shut_from_an_invalidation_until_its_entry_is_evicted() {
    model(|| {
        let gated = Gated::new();
        let for_lookup = Rc::clone(&gated);
        let lookup = thread::spawn(move || for_lookup.is_stale_hit());
        race(&gated, Gated::invalidate, Gated::sweep);
        assert!(!lookup.join().unwrap() && !gated.is_stale_hit());
    });
}
