// SPDX-License-Identifier: GPL-2.0

//! Watches, pins, seals and rechecks, with other threads' steps in every order among theirs.
//!
//! They share state only under the spinlock and through the page tables. So it is enough to let the
//! other threads in before each hold of the lock, each lookup of pages and each pin.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use proptest::prelude::*;

use crate::{
    client::{Client, Status, device, notify},
    engine::{in_flight::LISTED, walk::STEP},
    os::{
        FRAMES, ON_STEP, ON_YIELD, PAGE_SIZE,
        error::{EAGAIN, EINVAL, ENODATA, ESTALE},
        interface::{Change, Invalidation},
        let_others_step, listener,
    },
    protocol::event::{Kind, Span},
    seeded,
};

/// More than one piece of a list.
const PAGES: u64 = 70;
const COOKIE: u64 = 1;

fn pages(first: u64, count: u64) -> Span {
    Span {
        start: first * PAGE_SIZE as u64,
        end: (first + count) * PAGE_SIZE as u64,
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// The notifier's call before a change of this page.
    Start(u64),
    Replace(u64),
    /// Its call after one that left the page, and after one that replaced it.
    End(u64),
    EndReplaced(u64),
    Watch,
    Rewatch,
    Pin,
    Seal,
    Recheck,
    Compare,
}
use Step::*;

fn replacement(page: u64) -> Vec<Step> {
    vec![Start(page), Replace(page), EndReplaced(page)]
}

fn needless_report(page: u64) -> Vec<Step> {
    vec![Start(page), End(page)]
}

struct World {
    client: Client,
    /// The status slot of the watch, with each token that anyone was told.
    told: RefCell<Vec<Status>>,
    /// The pinned frames. Empty until the pin.
    pinned: RefCell<Vec<usize>>,
    is_sealed: Cell<bool>,
    /// A call that replaced a pinned page has returned.
    is_stale: Cell<bool>,
    /// For a failure's message.
    history: RefCell<Vec<Step>>,
}

impl World {
    /// There is a watch elsewhere, for `REWATCH` to take the place of.
    fn after(steps: &[Step]) -> Rc<Self> {
        // The page after the watch is there too.
        FRAMES.set((1..=PAGES as usize + 1).collect());
        let client = Client::with_ring(&device(), 4, false);
        client.watch(COOKIE - 1, pages(2 * PAGES, 1), Kind::OneShot);
        let (told, pinned, is_sealed, is_stale, history) = Default::default();
        let world = Rc::new(Self {
            client,
            told,
            pinned,
            is_sealed,
            is_stale,
            history,
        });
        steps.iter().for_each(|step| world.take(*step));
        world
    }

    fn sealed() -> Rc<Self> {
        Self::after(&[Watch, Pin, Seal])
    }

    fn is_valid(&self) -> bool {
        let told = self.told.borrow();
        told.iter().any(|status| self.client.is_valid(*status))
    }

    fn differs_from_pin(&self, page: u64) -> bool {
        let now = FRAMES.with_borrow(|frames| frames[page as usize]);
        let pinned = self.pinned.borrow();
        pinned.get(page as usize).is_some_and(|frame| *frame != now)
    }

    fn take(&self, step: Step) {
        let (client, whole) = (&self.client, pages(0, PAGES));
        match step {
            Start(page) => notify(pages(page, 1), Change::Clear, true),
            Replace(page) => FRAMES.with_borrow_mut(|frames| frames[page as usize] += 1000),
            End(page) => notify(pages(page, 1), Change::Clear, false),
            EndReplaced(page) => {
                notify(pages(page, 1), Change::Clear, false);
                self.is_stale
                    .set(self.is_stale.get() || self.differs_from_pin(page));
            }
            Watch => drop(
                self.told
                    .replace(vec![client.watch(COOKIE, whole, Kind::OneShot)]),
            ),
            Rewatch => drop(
                self.told
                    .replace(vec![client.rewatch(COOKIE, whole, Kind::OneShot)]),
            ),
            Pin => {
                let_others_step();
                let frames = FRAMES.with_borrow(|frames| frames[..PAGES as usize].to_vec());
                self.pinned.replace(frames);
            }
            Seal => match client.0.seal(COOKIE, true) {
                Ok(()) => self.is_sealed.set(true),
                Err(error) => assert!(error == ESTALE || error == EAGAIN),
            },
            Recheck => {
                if let Ok(token) = client.0.recheck(COOKIE) {
                    let slot = self.told.borrow()[0].slot;
                    self.told.borrow_mut().push(Status { slot, token });
                }
            }
            Compare => {
                let was_stale = self.is_stale.get();
                let is_same = client.0.compare(COOKIE, whole).is_ok();
                assert!(!(was_stale && is_same), "the same: {:?}", self.history);
            }
        }
        self.history.borrow_mut().push(step);
        let is_wrong = self.is_stale.get() && self.is_valid();
        assert!(!is_wrong, "stale: {:?}", self.history);
    }

    /// Runs `ours` and the other threads. Wherever they can come between two steps of ours,
    /// `choose` is told how many can, and picks one of them. With a higher number ours goes on.
    fn race(self: &Rc<Self>, ours: &[Step], theirs: &[Vec<Step>], choose: Chooser) {
        let threads: Vec<VecDeque<_>> = theirs.iter().cloned().map(Into::into).collect();
        let threads = Rc::new(RefCell::new(threads));
        // Weak, or a failed test would drop the world with the thread's locals, and abort.
        let (world, others) = (Rc::downgrade(self), Rc::clone(&threads));
        ON_STEP.set(Some(Box::new(move || {
            let mut others = others.borrow_mut();
            while let Some(thread) = Some(choose(others.len())).filter(|at| *at < others.len()) {
                let step = others[thread].pop_front().unwrap();
                world.upgrade().unwrap().take(step);
                others.retain(|steps| !steps.is_empty());
            }
        })));
        ours.iter().for_each(|step| self.take(*step));
        ON_STEP.take();
        let late = threads.take().into_iter().flatten();
        late.for_each(|step| self.take(step));

        self.take(Recheck);
    }
}

type Chooser = Box<dyn Fn(usize) -> usize>;

/// Calls `run` once for each sequence of choices that it can make, and returns how many there are.
fn each_order(run: impl Fn(Chooser)) -> usize {
    // Each choice of the latest run, with the highest that it could have been.
    let choices = Rc::new(RefCell::new(Vec::<(usize, usize)>::new()));
    for runs in 1.. {
        let (shared, made) = (Rc::clone(&choices), Cell::new(0));
        run(Box::new(move |highest| {
            let (mut choices, at) = (shared.borrow_mut(), made.replace(made.get() + 1));
            if at == choices.len() {
                choices.push((0, highest));
            }
            choices[at].0
        }));
        let mut choices = choices.borrow_mut();
        let Some(open) = choices.iter().rposition(|(made, highest)| made < highest) else {
            return runs;
        };
        choices.truncate(open + 1);
        choices[open].0 += 1;
    }
    unreachable!()
}

/// Returns in how many orders the watch was sealed, and in how many it was not.
fn explore(before: &[Step], ours: &[Step], theirs: &[Vec<Step>]) -> (usize, usize) {
    let sealed = Cell::new(0);
    let orders = each_order(|choose| {
        let world = World::after(before);
        world.race(ours, theirs, choose);
        let is_lost = world.is_sealed.get() && !world.is_stale.get() && !world.is_valid();
        assert!(!is_lost, "lost: {:?}", world.history);
        sealed.set(sealed.get() + usize::from(world.is_sealed.get()));
    });
    assert!(orders > 10);
    (sealed.get(), orders - sealed.get())
}

fn life(first: Step) -> [Step; 6] {
    [first, Pin, Seal, Recheck, Compare, Recheck]
}

#[test]
fn seal_never_records_a_page_that_came_after_the_pin() {
    for first in [Watch, Rewatch] {
        for theirs in [replacement(0), replacement(PAGES - 1), needless_report(3)] {
            let (sealed, refused) = explore(&[], &life(first), &[theirs]);
            assert!(sealed > 0 && refused > 0);
        }
    }
}

/// The first report finds no watch, and leaves a gap that the second one's start falls in.
#[test]
fn start_in_a_remembered_gap_stops_a_seal() {
    let earlier = needless_report(3);
    let (sealed, refused) = explore(&earlier, &[Watch, Pin, Seal], &[needless_report(3)]);
    assert!(sealed > 0 && refused > 0);
}

#[test]
fn start_that_does_not_fit_the_list_stops_a_seal() {
    let crowd = [Start(PAGES); LISTED];
    explore(&crowd, &[Watch, Pin, Seal], &[replacement(0)]);
}

#[test]
fn invalidation_beside_the_watch_never_stops_a_seal() {
    let (_, refused) = explore(&[], &[Watch, Pin, Seal], &[replacement(PAGES)]);
    assert_eq!(refused, 0);
}

fn invalidation() -> impl Strategy<Value = Vec<Step>> {
    let page = || prop::sample::select(&[0, PAGES - 1, PAGES]);
    prop_oneof![
        page().prop_map(replacement),
        page().prop_map(needless_report)
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8 * seeded().cases, ..seeded() })]

    /// These have too many orders to try them all. A crowd leaves room to list only one of them.
    #[test]
    fn several_invalidations_at_once_leave_nothing_stale(
        first in prop::sample::select(&[Watch, Rewatch]),
        is_crowded: bool,
        theirs in prop::collection::vec(invalidation(), 2..=3),
        choices in prop::collection::vec(0..8usize, 40),
    ) {
        let crowd = usize::from(is_crowded) * (LISTED - 1);
        let world = World::after(&vec![Start(PAGES); crowd]);
        let choices = RefCell::new(choices);
        let choose = move |highest| choices.borrow_mut().pop().unwrap_or(highest);
        world.race(&life(first), &theirs, Box::new(choose));
        // Once they have ended, none is left in the way of a seal.
        (0..crowd).for_each(|_| world.take(End(PAGES)));
        world.client.watch(COOKIE + 1, pages(0, PAGES), Kind::OneShot);
        prop_assert_eq!(world.client.0.seal(COOKIE + 1, true), Ok(()));
    }
}

/// The watch is sealed, and a recheck has both pieces of its list to compare.
const DOUBTED: &[Step] = &[
    Watch,
    Pin,
    Seal,
    Start(0),
    End(0),
    Start(PAGES - 1),
    End(PAGES - 1),
];

#[test]
fn replacement_anywhere_in_a_recheck_is_seen() {
    for page in [0, PAGES - 1] {
        explore(DOUBTED, &[Recheck], &[replacement(page)]);
    }
}

#[test]
fn second_recheck_learns_no_token_before_the_first_has_compared() {
    explore(
        DOUBTED,
        &[Recheck],
        &[replacement(PAGES - 1), vec![Recheck]],
    );
    let replaced = [DOUBTED, &replacement(PAGES - 1)].concat();
    explore(&replaced, &[Recheck], &[vec![Recheck, Recheck]]);
}

#[test]
fn needless_report_anywhere_in_a_recheck_loses_nothing() {
    explore(DOUBTED, &[Recheck], &[needless_report(3)]);
}

#[test]
fn invalidation_past_the_list_stops_seals_until_it_ends() {
    let world = World::after(&[Start(PAGES); LISTED]);
    for step in [Start(0), Watch, Pin, Replace(0)] {
        world.take(step);
    }
    (0..LISTED).for_each(|_| world.take(End(PAGES)));
    assert_eq!(world.client.0.seal(COOKIE, true), Err(EAGAIN));
    world.take(EndReplaced(0));
    world.client.watch(COOKIE + 1, pages(0, 1), Kind::OneShot);
    assert_eq!(world.client.0.seal(COOKIE + 1, true), Ok(()));
}

#[test]
fn end_that_waits_for_its_turn_is_still_in_flight() {
    let world = World::after(&[Start(0), Watch, Pin, Replace(0)]);
    for cookie in 0..8 * STEP as u64 {
        world
            .client
            .watch(100 + cookie, pages(PAGES, 1), Kind::OneShot);
    }
    // The end comes in a pause of the long walk, and the seal in a pause of the end.
    let (ending, sealing) = (Rc::downgrade(&world), Rc::downgrade(&world));
    ON_YIELD.set(Some(Box::new(move || {
        ON_YIELD.set(Some(Box::new(move || {
            let world = sealing.upgrade().unwrap();
            assert_eq!(world.client.0.seal(COOKIE, true), Err(EAGAIN));
        })));
        ending.upgrade().unwrap().take(EndReplaced(0));
    })));
    world.take(Start(PAGES));
    assert!(world.is_stale.get() && ON_YIELD.take().is_none());
}

/// As if the notifier had been attached after the start.
#[test]
fn end_with_no_start_leaves_nothing_stale() {
    let theirs = vec![Replace(0), EndReplaced(0)];
    each_order(|choose| {
        let world = World::after(&[]);
        world.race(&[Watch, Pin, Seal, Recheck], &[theirs.clone()], choose);
        world.client.watch(COOKIE + 1, pages(0, 1), Kind::OneShot);
        assert_eq!(world.client.0.seal(COOKIE + 1, true), Ok(()));
    });
}

fn notify_without_sleeping(page: u64, is_start: bool) {
    listener().invalidate(Invalidation {
        span: pages(page, 1),
        change: Change::Clear,
        is_start,
        may_sleep: false,
    });
}

/// The kernel marks a call as one that may sleep only if its start finds a notifier.
#[test]
fn end_whose_start_found_no_notifier_leaves_nothing_stale() {
    let world = World::after(&[Watch, Pin, Replace(0), Seal]);
    notify_without_sleeping(0, false);
    assert!(world.is_sealed.get() && world.differs_from_pin(0));
    assert_eq!(world.client.0.recheck(COOKIE), Err(ESTALE));
}

#[test]
fn end_that_may_not_sleep_ends_no_other_invalidation() {
    let world = World::after(&[Start(0)]);
    notify_without_sleeping(0, true);
    notify_without_sleeping(0, false);
    world.take(Watch);
    assert_eq!(world.client.0.seal(COOKIE, true), Err(EAGAIN));
}

#[test]
fn start_that_another_notifier_failed_stops_no_seal() {
    let world = World::after(&[]);
    notify_without_sleeping(0, true);
    [Watch, Pin, Seal]
        .into_iter()
        .for_each(|step| world.take(step));
    assert!(world.is_sealed.get());
}

#[test]
fn asking_for_protection_during_a_change_of_it_ends_no_other_invalidation() {
    let device = device();
    FRAMES.set(vec![1]);
    let client = Client::with_ring(&device, 0, false);
    notify(pages(0, 1), Change::PageProtection, true);
    notify(pages(0, 1), Change::Clear, true);
    let _asking = Client::with_ring(&device, 0, true);
    notify(pages(0, 1), Change::PageProtection, false);
    client.watch(COOKIE, pages(0, 1), Kind::OneShot);
    assert_eq!(client.0.seal(COOKIE, true), Err(EAGAIN));
}

#[test]
fn recheck_compares_all_that_was_doubted_and_nothing_else() {
    for page in 0..PAGES {
        let world = World::sealed();
        FRAMES.with_borrow_mut(|frames| frames[page as usize] = 0);
        notify(pages(55, 2), Change::Clear, true);
        notify(pages(62, 1), Change::Clear, true);
        assert_eq!(
            world.client.0.recheck(COOKIE).is_err(),
            (55..63).contains(&page)
        );
        assert_eq!(world.client.0.compare(COOKIE, pages(page, 1)), Err(ESTALE));
    }
}

#[test]
fn comparison_stays_inside_the_watch_and_needs_pages() {
    let world = World::sealed();
    assert_eq!(world.client.0.compare(COOKIE, pages(1, PAGES)), Err(EINVAL));
    FRAMES.with_borrow_mut(|frames| frames.truncate(PAGES as usize - 1));
    assert_eq!(
        world.client.0.compare(COOKIE, pages(0, PAGES)),
        Err(ENODATA)
    );
}

/// Such a watch is no longer visited, so its doubt would miss the page that is then replaced.
#[test]
fn worn_out_watch_is_not_kept() {
    const CROWD: u64 = 4 * STEP as u64;
    FRAMES.set((1..=PAGES as usize).collect());
    let client = Client::with_ring(&device(), 0, false);
    for cookie in 0..CROWD {
        client.watch(cookie, pages(0, PAGES), Kind::OneShot);
        client.0.seal(cookie, true).unwrap();
    }
    (0..40).for_each(|page| notify(pages(page, 1), Change::Clear, true));
    FRAMES.with_borrow_mut(|frames| frames[60] = 0);
    notify(pages(60, 1), Change::Clear, true);
    assert!(client.0.statistics().tally.visits < 41 * CROWD);
    assert!((0..CROWD).all(|cookie| client.0.recheck(cookie) == Err(ESTALE)));
}
