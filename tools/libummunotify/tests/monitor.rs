// SPDX-License-Identifier: BSD-2-Clause

//! The monitor.

mod support;

use std::{collections::BTreeSet, sync::mpsc, time::Duration};

use support::{Arena, watches_in_kernel};
use ummunotify::{Causes, Error, Event, Monitor, Repeat};

fn drain(monitor: &Monitor) -> Vec<Event> {
    let mut events = Vec::new();
    monitor.drain(&mut events).unwrap();
    assert!(!monitor.has_events());
    events
}

#[test]
fn invalidation_ends_validity_and_repeats_only_on_request() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(4));
    let once = monitor.watch(arena.pages(0..4), Repeat::Once).unwrap();
    let always = monitor.watch(arena.pages(0..4), Repeat::Always).unwrap();
    assert!(once.is_valid() && always.is_valid() && !monitor.has_events());
    arena.discard(1..2);
    assert!(!once.is_valid() && !always.is_valid() && monitor.has_events());
    assert_eq!(drain(&monitor).len(), 2);

    arena.discard(2..3);
    let [
        Event {
            id, hint, causes, ..
        },
    ] = drain(&monitor).try_into().unwrap();
    assert_eq!(
        (id, hint, causes),
        (always.id(), arena.pages(2..3), Causes::CLEARED)
    );
}

#[test]
fn more_events_than_the_ring_holds_all_arrive() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(5000));
    let ranges = (0..5000).map(|page| arena.pages(page..page + 1));
    let watches = monitor.watch_all(ranges, Repeat::Once).unwrap();
    arena.discard(0..5000);
    let events = drain(&monitor);
    assert_eq!(events.len(), 5000);
    let ids: BTreeSet<_> = events.iter().map(|event| event.id).collect();
    assert_eq!(ids, watches.iter().map(|watch| watch.id()).collect());
    monitor.unwatch_all(watches);
    assert_eq!(watches_in_kernel(&monitor), 0);
}

#[test]
fn limited_drain_leaves_the_rest_pending_in_the_ring_and_the_backlog() {
    for limit in [1, 7, 1024, 1100] {
        let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(1200));
        let ranges = (0..1200).map(|page| arena.pages(page..page + 1));
        let _watches = monitor.watch_all(ranges, Repeat::Once).unwrap();
        arena.discard(0..1200);
        let mut events = Vec::new();
        while events.len() < 1200 {
            assert!(monitor.has_events());
            let expected = 1200.min(events.len() + limit);
            monitor.drain_at_most(limit, &mut events).unwrap();
            assert_eq!(events.len(), expected);
        }
        monitor.drain_at_most(limit, &mut events).unwrap();
        assert!(!monitor.has_events());
        let ids: BTreeSet<_> = events.iter().map(|event| event.id).collect();
        assert_eq!((events.len(), ids.len()), (1200, 1200));
    }
}

#[test]
fn batch_past_the_limit_adds_nothing() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(1));
    let too_many = monitor.limits().unwrap().user_watches as usize + 1;
    let refused = monitor.watch_all(
        std::iter::repeat_n(arena.pages(0..1), too_many),
        Repeat::Once,
    );
    assert!(matches!(refused, Err(Error::Limit)));
    assert_eq!(watches_in_kernel(&monitor), 0);
}

#[test]
fn each_watch_goes_back_to_its_own_monitor() {
    let monitors = [Monitor::open().unwrap(), Monitor::open().unwrap()];
    let watches = monitors
        .each_ref()
        .map(|monitor| monitor.watch(1..2, Repeat::Once).unwrap());
    monitors[0].unwatch_all(watches);
    assert_eq!(monitors.each_ref().map(watches_in_kernel), [0, 0]);
}

#[test]
fn listener_reacts_until_it_is_dropped() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(1));
    let watch = monitor.watch(arena.pages(0..1), Repeat::Always).unwrap();
    let ((sender, receiver), same) = (mpsc::channel(), monitor.clone());
    let react = move || {
        drain(&same)
            .iter()
            .for_each(|event| sender.send(event.id).unwrap())
    };
    let listener = monitor.listen(Duration::from_millis(50), react).unwrap();
    arena.discard(0..1);
    assert_eq!(receiver.recv(), Ok(watch.id()));
    drop(listener);
    // The closure, with its sender, is gone, and nothing takes the next event.
    assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    arena.discard(0..1);
    assert_eq!(drain(&monitor).len(), 1);
}

#[test]
fn dropped_watch_is_silent_and_its_successors_get_ids_of_their_own() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(2));
    let mut ids = BTreeSet::new();
    // More than one watch can have successors.
    for round in 0..5000 {
        let page = round % 2..round % 2 + 1;
        let watch = monitor
            .watch(arena.pages(page.clone()), Repeat::Once)
            .unwrap();
        assert!(watch.is_valid() && ids.insert(watch.id()));
        if round % 100 < 2 {
            arena.discard(1 - page.start..2 - page.start);
            assert!(watch.is_valid());
            arena.discard(page);
            assert!(!watch.is_valid());
            assert_eq!(drain(&monitor)[0].id, watch.id());
        }
    }
    arena.discard(0..2);
    assert!(!monitor.has_events());
    assert_eq!(watches_in_kernel(&monitor), 0);
}

#[test]
fn dropped_watch_leaves_room_for_a_batch_up_to_the_limit() {
    let (monitor, arena) = (Monitor::open().unwrap(), Arena::new(1));
    drop(monitor.watch(arena.pages(0..1), Repeat::Once));
    let most = monitor.limits().unwrap().user_watches as usize;
    let ranges = std::iter::repeat_n(arena.pages(0..1), most);
    assert_eq!(monitor.watch_all(ranges, Repeat::Once).unwrap().len(), most);
}
