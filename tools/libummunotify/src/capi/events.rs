// SPDX-License-Identifier: BSD-2-Clause

//! How C learns which of a monitor's ranges have died.

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    time::Duration,
};

use super::{
    monitor::{array, ummunotify_monitor},
    ranges::ummunotify_range,
    status::{given, guarded},
};
use crate::{
    error::{Error, Result},
    monitor::{Causes, Event},
    sync::lock,
};

/// Why a range was invalidated. The values are those of `UMMUNOTIFY_CAUSE_*` in
/// `<linux/ummunotify.h>`. These names have nothing to do with the hits of a cache.
pub const UMMUNOTIFY_HIT_UNMAPPED: u32 = 0x100;
pub const UMMUNOTIFY_HIT_CLEARED: u32 = 0x200;
pub const UMMUNOTIFY_HIT_DEVICE: u32 = 0x400;
pub const UMMUNOTIFY_HIT_OTHER: u32 = 0x2000;

const _: () = assert!(
    UMMUNOTIFY_HIT_UNMAPPED == Causes::UNMAPPED.bits()
        && UMMUNOTIFY_HIT_CLEARED == Causes::CLEARED.bits()
        && UMMUNOTIFY_HIT_DEVICE == Causes::DEVICE.bits()
        && UMMUNOTIFY_HIT_OTHER == Causes::OTHER.bits()
);

/// One or more invalidations of a range that is being watched.
#[repr(C)]
pub struct ummunotify_invalidation {
    pub range: *mut ummunotify_range,
    /// The pointer that the range was watched with.
    pub context: *mut c_void,
    /// The smallest range that covers the invalidations. Its address has no tag.
    pub start: *mut c_void,
    pub length: usize,
    /// `UMMUNOTIFY_HIT_*`
    pub causes: u32,
    pub reserved: [u32; 3],
}

/// One or more invalidations of a range, which is named by its id. Despite the name, this is not a
/// hit of a cache.
#[repr(C)]
pub struct ummunotify_hit {
    /// The `ummunotify_range_id` of the range, which may have been unwatched since.
    pub id: u64,
    /// The smallest range that covers the invalidations.
    pub start: *mut c_void,
    pub length: usize,
    /// `UMMUNOTIFY_HIT_*`
    pub causes: u32,
}

impl ummunotify_monitor {
    /// Lends an empty list, which needs no allocation unless another thread has the spare one.
    fn with_list(&self, body: impl FnOnce(&mut Vec<Event>) -> Result<()>) -> Result<()> {
        let swap_spare = |events| {
            let spare = self.spare.try_lock();
            spare.map(|mut spare| std::mem::replace(&mut *spare, events))
        };
        let mut events = swap_spare(Vec::new()).unwrap_or_default();
        let result = body(&mut events);
        events.clear();
        let _ = swap_spare(events);
        result
    }
}

/// Takes up to `capacity` pending invalidations, and sets `count` to how many. It does not wait,
/// and `count` is less than `capacity` only if none are left. A caller that keeps up makes no
/// system call.
///
/// Ranges that were unwatched before the call are left out. If other threads watch or unwatch, hold
/// one lock around their calls, and around this call and the use of its results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_read(
    monitor: Option<&ummunotify_monitor>,
    invalidations: *mut ummunotify_invalidation,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        let count = given(count)?.write(0);
        let (monitor, results) = (given(monitor)?, array(invalidations, capacity)?);
        monitor.with_list(|events| {
            while *count < capacity {
                let room = capacity - *count;
                let drained = monitor.monitor.drain_at_most(room, events);
                // What was taken must be delivered, and a failure will come again.
                if events.is_empty() {
                    return if *count == 0 { drained } else { Ok(()) };
                }
                let ranges = lock(&monitor.ranges);
                let watched = |event: Event| Some((ranges.get(event.id)?, event));
                for ((range, known), event) in events.drain(..).filter_map(watched).take(room) {
                    let invalidation = ummunotify_invalidation {
                        range,
                        context: known.context,
                        start: event.hint.start as *mut c_void,
                        length: event.hint.len(),
                        causes: event.causes.bits(),
                        reserved: [0; 3],
                    };
                    // SAFETY: The caller gives room for `capacity`, which `count` is below.
                    unsafe { results.add(*count).write(invalidation) };
                    *count += 1;
                }
            }
            Ok(())
        })
    })
}

/// Calls `visit` for each pending invalidation, with no lock held. A caller that keeps up makes no
/// system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_drain(
    monitor: Option<&ummunotify_monitor>,
    visit: Option<unsafe extern "C" fn(context: *mut c_void, hit: *const ummunotify_hit)>,
    context: *mut c_void,
) -> c_int {
    guarded(|| {
        let (monitor, visit) = (given(monitor)?, given(visit)?);
        monitor.with_list(|events| {
            let drained = monitor.monitor.drain(events);
            for event in events {
                let invalidation = ummunotify_hit {
                    id: event.id,
                    start: event.hint.start as *mut c_void,
                    length: event.hint.len(),
                    causes: event.causes.bits(),
                };
                // SAFETY: These are the arguments that the header promises.
                unsafe { visit(context, &invalidation) };
            }
            drained
        })
    })
}

/// Starts a thread that calls `react` when invalidations have been pending for `delay_ms`. `react`
/// should read them, or it is called again. It must not close the monitor. The thread takes no
/// signals, and lasts until the monitor is closed. A second call fails with `EBUSY`.
///
/// Use this to let go of dead registrations. It is no substitute for `ummunotify_range_is_valid`,
/// because the thread can lag.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_listen(
    monitor: Option<&ummunotify_monitor>,
    delay_ms: u32,
    react: Option<unsafe extern "C" fn(context: *mut c_void)>,
    context: *mut c_void,
) -> c_int {
    guarded(|| {
        let (monitor, react, context) = (given(monitor)?, given(react)?, context as usize);
        if monitor.monitor.is_inherited() {
            return Err(Error::Forked);
        }
        let mut listener = lock(&monitor.listener);
        if listener.is_some() {
            let busy = io::Error::from_raw_os_error(libc::EBUSY);
            return Err(Error::system("start a second thread for a monitor")(busy));
        }
        // SAFETY: This is the argument that the header promises, on the thread that it promises.
        let react = move || unsafe { react(context as *mut c_void) };
        let delay = Duration::from_millis(delay_ms.into());
        *listener = Some(monitor.monitor.listen(delay, react)?);
        Ok(())
    })
}
