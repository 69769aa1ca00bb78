// SPDX-License-Identifier: BSD-2-Clause

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd},
    ptr::{NonNull, null_mut},
    sync::Mutex,
};

use super::{given, guarded};
use crate::{Causes, Error, Event, Monitor, Repeat, Watch};

/// Why a range was hit. The values are those of `UMMUNOTIFY_CAUSE_*` in `<linux/ummunotify.h>`.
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

/// Go on reporting after the first hit.
pub const UMMUNOTIFY_RANGE_REPEAT: u32 = 1;

/// For runtimes that keep a cache of their own. Any thread may use it.
pub struct ummunotify_monitor {
    monitor: Monitor,
    /// Empty, and kept for its capacity.
    spare: Mutex<Vec<Event>>,
}

/// A watched range.
pub struct ummunotify_range(Watch);

/// One or more hits on a range.
#[repr(C)]
pub struct ummunotify_hit {
    /// The `ummunotify_range_id` of the range, which may have been unwatched since.
    pub id: u64,
    /// The smallest range that covers the hits.
    pub start: *mut c_void,
    pub length: usize,
    /// `UMMUNOTIFY_HIT_*`
    pub causes: u32,
}

/// Opens `/dev/ummunotify`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_open(
    monitor: Option<&mut MaybeUninit<*mut ummunotify_monitor>>,
) -> c_int {
    guarded(|| {
        let result = given(monitor)?.write(null_mut());
        *result = Box::into_raw(Box::new(ummunotify_monitor {
            monitor: Monitor::open()?,
            spare: Mutex::default(),
        }));
        Ok(())
    })
}

/// Frees the monitor. Its ranges go on working until each is unwatched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_close(monitor: *mut ummunotify_monitor) -> c_int {
    // SAFETY: `ummunotify_monitor_open` made this box, and the caller gives it up.
    unsafe { free(monitor) }
}

/// A descriptor that polls readable while hits are pending, or -1. Do not read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_fd(monitor: Option<&ummunotify_monitor>) -> c_int {
    monitor.map_or(-1, |monitor| monitor.monitor.as_fd().as_raw_fd())
}

/// Watches a range. Do this before pinning it, or a replacement can slip in between. `flags` is 0
/// or `UMMUNOTIFY_RANGE_REPEAT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_watch(
    monitor: Option<&ummunotify_monitor>,
    address: *const c_void,
    length: usize,
    flags: u32,
    range: Option<&mut MaybeUninit<*mut ummunotify_range>>,
) -> c_int {
    guarded(|| {
        let result = given(range)?.write(null_mut());
        let repeat = match flags {
            0 => Repeat::Once,
            UMMUNOTIFY_RANGE_REPEAT => Repeat::Always,
            _ => return Err(Error::Invalid("the flags have an unknown bit")),
        };
        let start = address as usize;
        let end = start
            .checked_add(length)
            .ok_or(Error::Invalid("the range wraps round"))?;
        let watch = given(monitor)?.monitor.watch(start..end, repeat)?;
        *result = Box::into_raw(Box::new(ummunotify_range(watch)));
        Ok(())
    })
}

/// Calls `visit` for each pending hit, with no lock held. A caller that keeps up makes no system
/// call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_drain(
    monitor: Option<&ummunotify_monitor>,
    visit: Option<unsafe extern "C" fn(context: *mut c_void, hit: *const ummunotify_hit)>,
    context: *mut c_void,
) -> c_int {
    guarded(|| {
        let (monitor, visit) = (given(monitor)?, given(visit)?);
        let swap_spare = |events| {
            monitor
                .spare
                .try_lock()
                .map(|mut spare| std::mem::replace(&mut *spare, events))
        };
        let mut events = swap_spare(Vec::new()).unwrap_or_default();
        let drained = monitor.monitor.drain(&mut events);
        for event in events.drain(..) {
            let hit = ummunotify_hit {
                id: event.id,
                start: event.hint.start as *mut c_void,
                length: event.hint.len(),
                causes: event.causes.bits(),
            };
            // SAFETY: These are the arguments that the header promises.
            unsafe { visit(context, &hit) };
        }
        let _ = swap_spare(events);
        drained
    })
}

/// Whether no page of the range has been replaced since it was watched. It is false by the time
/// that the replacing call returns, and in a fork child. It takes no lock and no system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_is_valid(range: Option<&ummunotify_range>) -> bool {
    range.is_some_and(|range| range.0.is_valid())
}

/// Names the range in hits. A monitor never reuses an id, and never gives 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_id(range: Option<&ummunotify_range>) -> u64 {
    range.map_or(0, |range| range.0.id())
}

/// Ends the watch, and frees the range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_unwatch(range: *mut ummunotify_range) -> c_int {
    // SAFETY: `ummunotify_monitor_watch` made this box, and the caller gives it up.
    unsafe { free(range) }
}

/// # Safety
///
/// `boxed` is null, or a box that nothing else uses.
unsafe fn free<T>(boxed: *mut T) -> c_int {
    guarded(|| {
        let boxed = given(NonNull::new(boxed))?;
        // SAFETY: The caller vouches for it.
        drop(unsafe { Box::from_raw(boxed.as_ptr()) });
        Ok(())
    })
}
