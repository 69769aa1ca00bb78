// SPDX-License-Identifier: BSD-2-Clause

//! Each test has a reader, which does what a hit does, against one writer.

use std::{ops::Range, ptr::NonNull, rc::Rc};

use loom::thread;

use crate::{
    directory::Directory,
    pool::{Counted, Pool, Released, Slot},
};

const KEY: u32 = 0;
/// What one cell of the top node covers, and what one cell of a node below that covers.
const TOP: usize = 1 << 42;
const BELOW: usize = TOP >> 6;

struct World {
    pool: Pool<u32>,
    directory: Directory<u32>,
}

impl World {
    fn insert(&self, value: u32) -> [Counted<u32>; 2] {
        // SAFETY: Each test ends its references before its world.
        unsafe { self.pool.insert(value) }.unwrap()
    }

    /// Leaves only the index's reference.
    fn insert_idle(&self, value: u32) -> Counted<u32> {
        let [indexed, handed_out] = self.insert(value);
        assert_eq!(self.release(handed_out), None);
        indexed
    }

    fn hit(&self, slot: NonNull<Slot<u32>>) -> Option<Counted<u32>> {
        // SAFETY: Every slot in a test is of this pool.
        unsafe { Slot::hit(slot) }
    }

    /// Returns the value, if this was its last reference.
    fn release(&self, reference: Counted<u32>) -> Option<u32> {
        match reference.release() {
            // SAFETY: Every slot in a test is of this pool.
            Released::Last(last) => Some(unsafe { self.pool.reclaim(last) }),
            _ => None,
        }
    }

    fn set(&self, range: Range<usize>, to: Option<&Counted<u32>>) {
        self.directory.set(KEY, range, to.map(Counted::as_raw));
    }

    fn find(&self, address: usize) -> Option<NonNull<Slot<u32>>> {
        self.directory.latest().find(address)
    }
}

fn model(test: fn(Rc<World>)) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 10_000;
    builder.check(move || {
        // A directory is too large for the stack that loom starts with.
        let roomy = thread::Builder::new().stack_size(1 << 16);
        let body = move || {
            let directory = Directory::new();
            assert!(directory.add_layer(KEY));
            let pool = Pool::new();
            test(Rc::new(World { pool, directory }));
        };
        roomy.spawn(body).unwrap().join().unwrap();
    });
}

fn reader<T: 'static>(
    world: &Rc<World>,
    read: impl FnOnce(&World) -> T + 'static,
) -> thread::JoinHandle<T> {
    let world = Rc::clone(world);
    thread::spawn(move || read(&world))
}

#[test]
fn reused_slot_gives_a_whole_value_and_each_value_ends_once() {
    model(|world| {
        let first = world.insert_idle(1);
        let slot = first.as_raw();
        let late = reader(&world, move |world| {
            let held = world.hit(slot)?;
            assert!([1, 2].contains(&*held));
            Some(world.release(held))
        });
        let mut ended = vec![world.release(first)];
        ended.push(world.release(world.insert_idle(2)));
        let hit = late.join().unwrap();
        ended.extend(hit);
        ended.sort();
        ended.retain(Option::is_some);
        assert_eq!(ended, [Some(1), Some(2)]);
        assert_eq!(world.pool.hits(), u64::from(hit.is_some()));
    });
}

#[test]
fn last_release_follows_every_read() {
    model(|world| {
        let [indexed, handed_out] = world.insert(1);
        let user = reader(&world, move |world| {
            (*handed_out, world.release(handed_out))
        });
        let here = world.release(indexed);
        let (read, there) = user.join().unwrap();
        assert_eq!((read, here.xor(there)), (1, Some(1)));
    });
}

#[test]
fn parked_slot_is_reported_when_it_is_idle() {
    model(|world| {
        let [indexed, handed_out] = world.insert(1);
        let slot = indexed.as_raw();
        let is_report = |reference: Counted<u32>| matches!(reference.release(), Released::Idle(_));
        let users = [
            reader(&world, move |_| is_report(handed_out)),
            reader(&world, move |world| is_report(world.hit(slot).unwrap())),
        ];
        let parked = indexed.park();
        let reports = users.map(|user| user.join().unwrap());
        assert_eq!(reports.contains(&true), parked);
        assert!(indexed.is_only_reference());
    });
}

fn publish_beside_a_neighbour<const SIZE: usize>() {
    model(|world| {
        let neighbour = world.insert_idle(1);
        world.set(0..SIZE, Some(&neighbour));
        let early = reader(&world, |world| {
            let found = world.find(SIZE).map(|slot| world.hit(slot).unwrap());
            assert!(found.is_none_or(|held| *held == 2));
        });
        world.set(SIZE..2 * SIZE, Some(&world.insert_idle(2)));
        early.join().unwrap();
    });
}

#[test]
fn published_slot_is_filled() {
    publish_beside_a_neighbour::<TOP>();
}

#[test]
fn published_page_is_filled() {
    publish_beside_a_neighbour::<4096>();
}

#[test]
fn split_hides_no_entry() {
    model(|world| {
        let [wide, narrow] = [1, 2].map(|value| world.insert_idle(value));
        world.set(0..TOP, Some(&wide));
        let beside = reader(&world, |world| world.find(0));
        world.set(TOP - BELOW..TOP, Some(&narrow));
        assert_eq!(beside.join().unwrap(), Some(wide.as_raw()));
    });
}

/// The reader's last node is freed, and is reused higher up, where its cell holds a node.
#[test]
fn overtaken_reader_gets_nothing_but_a_slot() {
    model(|world| {
        let [old, new] = [1, 2].map(|value| world.insert_idle(value));
        let neighbour = 4096..1 << 18;
        world.set(0..1 << 18, Some(&old));
        world.set(neighbour.clone(), None);
        let overtaken = reader(&world, |world| world.find(0));
        world.set(neighbour, Some(&old));
        world.set(TOP..TOP + (BELOW >> 6), Some(&new));
        let found = overtaken.join().unwrap();
        assert!([None, Some(old.as_raw()), Some(new.as_raw())].contains(&found));
    });
}
