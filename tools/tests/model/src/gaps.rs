// SPDX-License-Identifier: GPL-2.0

//! The index's known gap, which lets an invalidation return without a search.

use proptest::prelude::*;

use crate::{
    client::byte,
    os::index::{Index, Item, Lane, LooseGroup},
    protocol::event::Span,
    seeded,
};

const ITEMS: u64 = 4;
const WHOLE: Span = Span {
    start: 0,
    end: ITEMS,
};

/// Each item's span is the byte at its key. None is armed.
fn index() -> Index<(), ()> {
    let mut index = Index::new();
    assert!(index.add_group(0, LooseGroup::new(()).unwrap()).is_ok());
    for key in 0..ITEMS {
        let item = Item::new(key, byte(key), ()).unwrap();
        assert!(index.group(0).unwrap().insert(item).is_ok());
    }
    index
}

#[derive(Clone, Debug)]
enum Call {
    Arm(u64, bool),
    Disarm(u64),
    Begin(Span, bool),
    Step { disarms: bool },
}

fn lane(is_second: bool) -> Lane {
    if is_second { Lane::Second } else { Lane::First }
}

fn apply(index: &mut Index<(), ()>, call: Call) {
    match call {
        Call::Arm(key, second) => index.group(0).unwrap().get(key).unwrap().arm(lane(second)),
        Call::Disarm(key) => index.group(0).unwrap().get(key).unwrap().disarm(),
        Call::Begin(span, second) => _ = index.begin_walk(span, lane(second)),
        Call::Step { disarms } => {
            if let Some(mut entry) = index.step().filter(|_| disarms) {
                entry.disarm();
            }
        }
    }
}

fn call() -> impl Strategy<Value = Call> {
    let span = (0..ITEMS, 0..=ITEMS).prop_map(|(start, len)| Span {
        start,
        end: start + len,
    });
    prop_oneof![
        2 => (0..ITEMS, any::<bool>()).prop_map(|(key, second)| Call::Arm(key, second)),
        1 => (0..ITEMS).prop_map(Call::Disarm),
        2 => (span, any::<bool>()).prop_map(|(span, second)| Call::Begin(span, second)),
        5 => prop::bool::weighted(0.7).prop_map(|disarms| Call::Step { disarms }),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_armed_item_is_ever_in_the_gap(calls in prop::collection::vec(call(), 1..200)) {
        let mut index = index();
        for call in calls {
            apply(&mut index, call);
            for key in 0..ITEMS {
                let is_armed = index.group(0).unwrap().get(key).unwrap().lane().is_some();
                prop_assert!(!(is_armed && index.is_in_known_gap(byte(key))));
            }
        }
    }
}

#[test]
fn walk_that_disarms_all_it_meets_leaves_its_span_as_the_gap() {
    let mut index = index();
    (0..ITEMS).for_each(|key| apply(&mut index, Call::Arm(key, key % 2 == 0)));
    assert!(index.begin_walk(WHOLE, Lane::First));
    for _ in 0..=ITEMS {
        assert!(!index.is_in_known_gap(WHOLE));
        apply(&mut index, Call::Step { disarms: true });
    }
    assert!(index.is_in_known_gap(WHOLE));
}
