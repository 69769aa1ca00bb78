// SPDX-License-Identifier: BSD-2-Clause

//! Ties a watch to the pin that libibverbs then makes of its range.
//!
//! A stack may pin late, or on demand, or never. So only the next pin on the watch's own thread
//! counts. A watch that wants a seal gets it then, since a seal means nothing without a pin. Any
//! other can be *followed*, which saves the pin a watch of its own.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    ops::Range,
    sync::{Arc, Weak},
};

use super::{
    pins::Pin,
    registry::{Follower, Watched},
};

#[derive(Default)]
struct Awaiting {
    watched: Weak<Watched>,
    wants_seal: bool,
}

thread_local! {
    /// It has no destructor, so a thread that ends before its pin leaks a few words.
    static AWAITING: Cell<ManuallyDrop<Awaiting>> = const {
        Cell::new(ManuallyDrop::new(Awaiting { watched: Weak::new(), wants_seal: false }))
    };
}

fn replace(awaiting: Awaiting) -> Awaiting {
    ManuallyDrop::into_inner(AWAITING.replace(ManuallyDrop::new(awaiting)))
}

pub(super) fn expect(watched: &Arc<Watched>, wants_seal: bool) {
    replace(Awaiting {
        watched: Arc::downgrade(watched),
        wants_seal,
    });
}

/// This thread has just pinned `range`. Says whether `follower` will be told of the first
/// invalidation from now on that touches it, unless one nearby comes first.
pub(crate) fn follow(range: &Range<usize>, follower: Follower) -> bool {
    let awaiting = replace(Awaiting::default());
    // The event of a watch with a seal can stand for several invalidations.
    let watched = awaiting.watched.upgrade().filter(|_| !awaiting.wants_seal);
    replace(awaiting);
    watched.is_some_and(|watched| {
        let covers = watched.range.start <= range.start && range.end <= watched.range.end;
        // An invalidation that came before the pin says nothing of the pin's pages.
        covers && watched.is_valid() && watched.follower.set(follower).is_ok()
    })
}

pub(crate) fn note_pin(pin: &Pin) {
    let awaiting = Some(replace(Awaiting::default())).filter(|it| it.wants_seal);
    let watched = awaiting.and_then(|it| it.watched.upgrade());
    let watched = watched.filter(|watched| pin.covers(&watched.range));
    if let Some(watch) = watched.as_ref().and_then(|it| it.watch.as_ref()) {
        // One that cannot be sealed is simply never kept.
        let _ = watch.seal(pin.is_writable);
    }
}
