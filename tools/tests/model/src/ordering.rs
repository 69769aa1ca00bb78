// SPDX-License-Identifier: GPL-2.0

//! The module's producer against the library's consumer. Each test names the barrier it needs.

use std::sync::Arc;

use loom::thread;

use crate::{
    Native, Word64,
    consume::{self, Pass, Words, consume},
    protocol::{
        counter::Counter,
        event::{Cause, Event, Kind, Report, Span},
        ring::{Consumer, Header, Memory, Merge, Position, Record, Ring},
        status::{self, FreeSlots, Tokens},
        words::Word,
    },
    uapi::ummunotify_event,
};

const WATCHED: Span = Span { start: 10, end: 20 };

/// A ring of one slot.
struct Pages {
    counter: Word64,
    header: Header<Native>,
    consumer: Consumer<Native>,
    records: [Record<Native>; 1],
}

impl Memory for Arc<Pages> {
    type Atomics = Native;

    fn header(&self) -> &Header<Native> {
        &self.header
    }

    fn consumer(&self) -> &Consumer<Native> {
        &self.consumer
    }

    fn records(&self) -> &[Record<Native>] {
        &self.records
    }
}

struct Kernel {
    ring: Ring<Arc<Pages>, Vec<Event>>,
    counter: Counter,
}

fn report(byte: u64) -> Report {
    let hit = Span {
        start: byte,
        end: byte + 1,
    };
    Report::new(Kind::Extended, WATCHED, hit, Cause::Cleared)
}

impl Kernel {
    fn new() -> (Self, Arc<Pages>) {
        fn zero<T: Default>() -> T {
            T::default()
        }
        let pages = Arc::new(Pages {
            counter: zero(),
            header: Header {
                head: zero(),
                flags: zero(),
            },
            consumer: Consumer {
                claim: zero(),
                tail: zero(),
            },
            records: [Record {
                event_type: zero(),
                flags: zero(),
                hint_start: zero(),
                hint_end: zero(),
                cookie: zero(),
            }],
        });
        let mut ring = Ring::new(Arc::clone(&pages), vec![Event::default()]);
        ring.consumer_mapped();
        let counter = Counter::default();
        (Self { ring, counter }, pages)
    }

    /// Reports a hit on one byte, with that as its cookie too.
    fn push(&mut self, byte: u64) -> Option<Position> {
        let position = self.ring.push(Event {
            cookie: byte,
            token: 0,
            report: report(byte),
        });
        self.ring.set_backlog(position.is_none());
        self.counter.advance(&self.ring.memory().counter);
        position
    }

    fn merge(&mut self, position: Position, byte: u64) -> Merge {
        self.ring.merge(position, |earlier| {
            earlier.merge(report(byte), Kind::Extended, WATCHED)
        })
    }
}

fn drain(pages: &Pages) -> (Pass, Vec<ummunotify_event>) {
    drain_noting(pages, || ())
}

fn drain_noting(pages: &Pages, on_copy: impl Fn()) -> (Pass, Vec<ummunotify_event>) {
    let words = Words {
        counter: &pages.counter.0,
        head: &pages.header.head.0,
        flags: &pages.header.flags.0,
        claim: &pages.consumer.claim.0,
        tail: &pages.consumer.tail.0,
    };
    let [record] = &pages.records;
    let record = |_| consume::Record {
        flags: &record.flags.0,
        hint_start: &record.hint_start.0,
        hint_end: &record.hint_end.0,
        cookie: &record.cookie.0,
    };
    let mut events = Vec::new();
    let pass = consume(&words, record, |event| {
        events.push(event);
        on_copy();
    });
    (pass, events)
}

fn is_of(event: &ummunotify_event, byte: u64) -> bool {
    (event.user_cookie_counter, event.hint_start, event.hint_end) == (byte, byte, byte + 1)
}

/// Runs both sides at once. Loom finds a store that overtakes a load only if it may start with
/// either, so each gets a thread of its own.
fn race<A: 'static, B: 'static>(
    kernel: impl FnOnce() -> A + 'static,
    user: impl FnOnce() -> B + 'static,
) -> (A, B) {
    let (kernel, user) = (thread::spawn(kernel), thread::spawn(user));
    (kernel.join().unwrap(), user.join().unwrap())
}

#[test]
fn a_and_c_published_record_is_whole_and_comes_with_its_counter() {
    loom::model(|| {
        let (mut kernel, pages) = Kernel::new();
        let (_, (pass, events)) = race(move || kernel.push(12), move || drain(&pages));
        assert!(events.iter().all(|event| is_of(event, 12)));
        assert!(events.len() as u64 >= pass.counter);
    });
}

#[test]
fn b_widening_reaches_the_copy_or_is_seen_to_be_too_late() {
    loom::model(|| {
        let (mut kernel, pages) = Kernel::new();
        let position = kernel.push(12).unwrap();
        let (merge, (_, events)) = race(move || kernel.merge(position, 15), move || drain(&pages));
        assert_eq!(events[0].hint_start, 12);
        assert!(events[0].hint_end == 16 || (events[0].hint_end == 13 && merge == Merge::TooLate));
    });
}

#[test]
fn b_covered_hit_reaches_the_next_pin_or_is_seen_to_be_too_late() {
    loom::model(|| {
        let (mut kernel, pages) = Kernel::new();
        let position = kernel.push(12).unwrap();
        let page_table = Arc::new(Word64::new(1));
        let seen_by_pin = Arc::clone(&page_table);
        let (merge, pinned) = race(
            move || {
                page_table.store(2);
                kernel.merge(position, 12)
            },
            move || {
                drain(&pages);
                seen_by_pin.load()
            },
        );
        assert!(pinned == 2 || merge == Merge::TooLate);
    });
}

#[test]
fn c_backlog_flag_comes_with_its_counter() {
    loom::model(|| {
        let (mut kernel, pages) = Kernel::new();
        kernel.push(12);
        let (position, (pass, events)) = race(move || kernel.push(15), move || drain(&pages));
        assert!(is_of(&events[0], 12));
        assert!(pass.counter < 2 || (position.is_none() && pass.backlog));
    });
}

/// Loom never lets a load see a later store, which is what D prevents. So this checks the ordering
/// itself: whoever reuses the slot must see all that the consumer did while it copied.
#[test]
fn d_copy_happens_before_reuse() {
    loom::model(|| {
        let (mut kernel, pages) = Kernel::new();
        kernel.push(12);
        let copied = Arc::new(Word64::new(0));
        let copying = Arc::clone(&copied);
        race(
            move || {
                while kernel.ring.push(Event::default()).is_none() {
                    thread::yield_now();
                }
                assert_eq!(copied.load(), 1);
            },
            move || drain_noting(&pages, || copying.store(1)),
        );
    });
}

#[test]
fn status_word_is_dead_once_the_call_returns_and_through_reuse() {
    loom::model(|| {
        let (word, returned) = (Arc::new(Word64::new(0)), Arc::new(Word64::new(0)));
        let (tokens, mut free) = (Tokens::<Word64>::new(), FreeSlots::default());
        let token = tokens.issue();
        free.take(&*word);
        status::validate(&*word, token);
        let (read_word, has_returned) = (Arc::clone(&word), Arc::clone(&returned));
        race(
            move || {
                status::invalidate(&*word);
                returned.store_release(1);
                free.give(0, &*word);
                free.take(&*word);
                status::validate(&*word, tokens.issue());
            },
            move || {
                let dead = has_returned.load_acquire() == 1 || read_word.load() != token;
                assert!(!dead || read_word.load() != token);
            },
        );
    });
}
