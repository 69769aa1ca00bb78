// SPDX-License-Identifier: GPL-2.0

//! Seals and rechecks, with another thread's steps in every order among theirs.
//!
//! They share state only under the spinlock and through the page tables. So it is enough to let the
//! other thread in before each hold of the lock and each lookup of pages.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use crate::{
    client::{Client, Status, device, notify},
    engine::walk::STEP,
    os::{
        FRAMES, ON_STEP, PAGE_SIZE,
        error::{EINVAL, ENODATA, ESTALE},
        interface::Change,
    },
    protocol::event::{Kind, Span},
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
    /// The notifier's call before a change of this page, or after it.
    Start(u64),
    End(u64),
    Replace(u64),
    Recheck,
}

struct World {
    client: Client,
    first: Status,
    /// Each token that anyone was told.
    tokens: RefCell<Vec<u64>>,
    /// A call that replaced a page has returned.
    is_stale: Cell<bool>,
}

impl World {
    fn new() -> Rc<Self> {
        FRAMES.set((1..=PAGES as usize).collect());
        let client = Client::with_ring(&device(), 4, false);
        let first = client.watch(COOKIE, pages(0, PAGES), Kind::OneShot);
        Rc::new(Self {
            client,
            first,
            tokens: vec![first.token].into(),
            is_stale: false.into(),
        })
    }

    fn sealed() -> Rc<Self> {
        let world = Self::new();
        world.client.0.seal(COOKIE, true).unwrap();
        world
    }

    fn is_valid(&self) -> bool {
        let slot = self.first.slot;
        let is_valid = |&token: &u64| self.client.is_valid(Status { slot, token });
        self.tokens.borrow().iter().any(is_valid)
    }

    fn take(&self, step: Step) {
        match step {
            Step::Start(page) => notify(pages(page, 1), Change::Clear, true),
            Step::Replace(page) => FRAMES.with_borrow_mut(|frames| frames[page as usize] = 0),
            Step::End(page) => {
                notify(pages(page, 1), Change::Clear, false);
                let is_replaced = FRAMES.with_borrow(|frames| frames[page as usize] == 0);
                self.is_stale.set(self.is_stale.get() || is_replaced);
            }
            Step::Recheck => {
                let token = self.client.0.recheck(COOKIE);
                self.tokens.borrow_mut().extend(token);
            }
        }
        assert!(!(self.is_stale.get() && self.is_valid()), "stale");
    }

    /// Runs `ours`, with each of the other's steps before the step of ours that it is paired with.
    /// Returns how many steps ours took.
    fn race(self: &Rc<Self>, ours: fn(&Self), theirs: VecDeque<(usize, Step)>) -> usize {
        let shared = Rc::new(RefCell::new((0, theirs)));
        // Weak, or a failed test would drop the world with the thread's locals, and abort.
        let (world, progress) = (Rc::downgrade(self), Rc::clone(&shared));
        ON_STEP.set(Some(Box::new(move || {
            let (taken, theirs) = &mut *progress.borrow_mut();
            while theirs.front().is_some_and(|(at, _)| at == taken) {
                world.upgrade().unwrap().take(theirs.pop_front().unwrap().1);
            }
            *taken += 1;
        })));
        ours(self);
        ON_STEP.take();
        let (taken, late) = shared.take();
        late.into_iter().for_each(|(_, step)| self.take(step));
        taken
    }
}

/// Each way of placing `count` steps, in order, among `places`.
fn placements(count: usize, places: usize) -> Vec<Vec<usize>> {
    (0..count).fold(vec![vec![]], |shorter, _| {
        let longer = shorter.into_iter().flat_map(|before: Vec<usize>| {
            (before.last().copied().unwrap_or(0)..places)
                .map(move |at| [&before[..], &[at]].concat())
        });
        longer.collect()
    })
}

/// In the end, a recheck keeps the watch just if nothing was replaced.
fn explore(make: fn() -> Rc<World>, ours: fn(&World), theirs: &[Step], may_lose: bool) {
    let places = make().race(ours, VecDeque::new()) + 1;
    assert!(places > 5);
    for placement in placements(theirs.len(), places) {
        let world = make();
        world.race(
            ours,
            placement.iter().copied().zip(theirs.to_vec()).collect(),
        );
        world.take(Step::Recheck);
        assert!(may_lose || world.is_valid() != world.is_stale.get());
    }
}

fn doubted() -> Rc<World> {
    let world = World::sealed();
    notify(pages(0, PAGES), Change::Clear, true);
    world
}

fn recheck(world: &World) {
    world.take(Step::Recheck);
}

#[test]
fn replacement_anywhere_in_a_recheck_is_seen() {
    use Step::*;
    for page in [0, PAGES - 1] {
        explore(
            doubted,
            recheck,
            &[Start(page), Replace(page), End(page)],
            false,
        );
    }
}

#[test]
fn second_recheck_learns_no_token_before_the_first_has_compared() {
    use Step::*;
    let replaced = || {
        let world = doubted();
        world.take(Replace(PAGES - 1));
        world.take(End(PAGES - 1));
        world
    };
    explore(replaced, recheck, &[Recheck, Recheck], false);
    explore(
        doubted,
        recheck,
        &[Start(0), Recheck, Replace(0), End(0), Recheck],
        false,
    );
}

#[test]
fn needless_report_anywhere_in_a_recheck_loses_nothing() {
    explore(doubted, recheck, &[Step::Start(3), Step::End(3)], false);
}

#[test]
fn seal_never_records_a_page_that_came_after_the_pin() {
    use Step::*;
    let seal = |world: &World| _ = world.client.0.seal(COOKIE, true);
    explore(World::new, seal, &[Start(0), Replace(0), End(0)], true);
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
    FRAMES.with_borrow_mut(|frames| frames.pop());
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
