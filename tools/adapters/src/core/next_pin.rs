// SPDX-License-Identifier: BSD-2-Clause

//! Seals a watch once libibverbs has pinned its range.
//!
//! A seal means nothing without a pin, and a stack may pin late, or on demand, or never. So a watch
//! is sealed only by the next pin on its own thread, and only if that covers it.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    sync::{Arc, Weak},
};

use super::{pins::Pin, registry::Watched};

thread_local! {
    /// It has no destructor, so a thread that ends before its pin leaks a few words.
    static AWAITING: Cell<ManuallyDrop<Weak<Watched>>> =
        const { Cell::new(ManuallyDrop::new(Weak::new())) };
}

fn replace(watched: Weak<Watched>) -> Weak<Watched> {
    ManuallyDrop::into_inner(AWAITING.replace(ManuallyDrop::new(watched)))
}

pub(super) fn at_next_pin(watched: Option<&Arc<Watched>>) {
    replace(watched.map_or(Weak::new(), Arc::downgrade));
}

pub(super) fn note_pin(pin: &Pin) {
    let watched = replace(Weak::new()).upgrade();
    let watched = watched.filter(|watched| pin.covers(&watched.range));
    if let Some(watch) = watched.as_ref().and_then(|it| it.watch.as_ref()) {
        // One that cannot be sealed is simply never kept.
        let _ = watch.seal(pin.is_writable);
    }
}
