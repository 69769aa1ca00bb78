// SPDX-License-Identifier: BSD-2-Clause

//! The monitor and its ranges.

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    ops::Range,
    os::fd::{AsFd, AsRawFd},
    ptr::{NonNull, null_mut},
    slice,
    sync::{Arc, MutexGuard},
};

use super::{
    ranges::{Ranges, ummunotify_range},
    status::{given, guarded},
};
use crate::{
    error::{Error, Result},
    monitor::{Event, Listener, Monitor, Repeat, Watch},
    sync::{Mutex, lock},
};

/// Go on reporting after the first invalidation.
pub const UMMUNOTIFY_RANGE_REPEAT: u32 = 1;

/// For runtimes that keep a cache of their own. Any thread may use it.
pub struct ummunotify_monitor {
    pub(super) monitor: Monitor,
    pub(super) ranges: Arc<Mutex<Ranges>>,
    pub(super) listener: Mutex<Option<Listener>>,
    /// Empty, and kept for its capacity.
    pub(super) spare: Mutex<Vec<Event>>,
}

/// A range to watch.
#[repr(C)]
pub struct ummunotify_request {
    pub address: *const c_void,
    pub length: usize,
    /// Anything. It comes back with each invalidation of the range.
    pub context: *mut c_void,
}

impl ummunotify_request {
    #[inline]
    fn span(&self) -> Result<Range<usize>> {
        let start = self.address as usize;
        match start.checked_add(self.length) {
            Some(end) => Ok(start..end),
            None => Err(Error::Invalid("the range wraps round")),
        }
    }
}

impl ummunotify_monitor {
    /// The lock is taken before the watches are made, so that a reader who meets a new watch's
    /// event finds its range.
    #[inline]
    fn prepare(&self, flags: u32) -> Result<(Repeat, MutexGuard<'_, Ranges>)> {
        let repeat = match flags {
            0 => Repeat::Once,
            UMMUNOTIFY_RANGE_REPEAT => Repeat::Always,
            _ => return Err(Error::Invalid("the flags have an unknown bit")),
        };
        if self.monitor.is_inherited() {
            return Err(Error::Forked);
        }
        Ok((repeat, lock(&self.ranges)))
    }

    #[inline]
    fn range(&self, watch: Watch, context: *mut c_void) -> ummunotify_range {
        ummunotify_range {
            watch,
            context,
            ranges: Arc::clone(&self.ranges),
        }
    }
}

/// Frees a range, and returns its watch.
///
/// # Safety
///
/// `range` came from a call that watches, and the caller gives it up.
#[inline]
unsafe fn take_watch(room: NonNull<ummunotify_range>) -> Watch {
    // SAFETY: The caller gives the range up, so its room is not read again. Until the room is
    // vacated, other threads may look at what was in it, which is still live.
    let range = unsafe { room.read() };
    // A fork child must take no lock, so it leaves the room as it is.
    if !range.watch.monitor().is_inherited() {
        // SAFETY: These are the range's own room and table.
        unsafe { lock(&range.ranges).vacate(range.watch.id(), room) };
    }
    range.watch
}

/// Checks an array that C gave. It may be null if it is empty.
pub(super) fn array<T>(start: *mut T, count: usize) -> Result<NonNull<T>> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::Invalid("the count is too large"));
    }
    given(NonNull::new(start).or((count == 0).then(NonNull::dangling)))
}

/// Opens `/dev/ummunotify`, for a runtime that keeps a cache of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_open(
    monitor: Option<&mut MaybeUninit<*mut ummunotify_monitor>>,
) -> c_int {
    guarded(|| {
        let result = given(monitor)?.write(null_mut());
        *result = Box::into_raw(Box::new(ummunotify_monitor {
            monitor: Monitor::open()?,
            ranges: Arc::default(),
            listener: Mutex::default(),
            spare: Mutex::default(),
        }));
        Ok(())
    })
}

/// Frees the monitor. It first stops the monitor's thread, if there is one, and waits for it. The
/// monitor's ranges go on working until each is unwatched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_close(monitor: *mut ummunotify_monitor) -> c_int {
    guarded(|| {
        // SAFETY: The monitor is live. Its thread may be using it, so the reference is shared.
        let closing = given(unsafe { monitor.as_ref() })?;
        // In a fork child, another thread may have been changing it at the fork.
        let is_busy = || closing.listener.try_lock().is_err() || closing.ranges.try_lock().is_err();
        if closing.monitor.is_inherited() && is_busy() {
            return Ok(());
        }
        let listener = lock(&closing.listener).take();
        drop(listener);
        // SAFETY: `ummunotify_monitor_open` made this box, and nobody is left to use it.
        drop(unsafe { Box::from_raw(monitor) });
        Ok(())
    })
}

/// Gives a descriptor that polls readable while invalidations are pending, or -1. Do not read or
/// close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_fd(monitor: Option<&ummunotify_monitor>) -> c_int {
    let open = monitor.filter(|monitor| monitor.monitor.has_fd());
    open.map_or(-1, |monitor| monitor.monitor.as_fd().as_raw_fd())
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
        let range = given(range)?;
        range.write(null_mut());
        let request = ummunotify_request {
            address,
            length,
            context: null_mut(),
        };
        let (monitor, span) = (given(monitor)?, request.span()?);
        let (repeat, mut known) = monitor.prepare(flags)?;
        let watch = monitor.monitor.watch(span, repeat)?;
        range.write(known.insert(monitor.range(watch, null_mut())));
        Ok(())
    })
}

/// Watches `count` ranges in one batch, each with a pointer of your own. It fills in `ranges` in
/// the order of `requests`. If it fails, nothing is watched and `ranges` is all null. `flags` is 0
/// or `UMMUNOTIFY_RANGE_REPEAT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_watch_all(
    monitor: Option<&ummunotify_monitor>,
    requests: *const ummunotify_request,
    count: usize,
    flags: u32,
    ranges: *mut *mut ummunotify_range,
) -> c_int {
    guarded(|| {
        let (requests, ranges) = (array(requests.cast_mut(), count), array(ranges, count)?);
        // SAFETY: The caller gives room for `count` pointers.
        let ranges = unsafe { slice::from_raw_parts_mut(ranges.as_ptr().cast(), count) };
        ranges.fill(MaybeUninit::new(null_mut()));
        // SAFETY: The caller gives `count` requests.
        let requests = unsafe { slice::from_raw_parts(requests?.as_ptr(), count) };
        let spans = requests.iter().map(ummunotify_request::span);
        let (monitor, spans) = (given(monitor)?, spans.collect::<Result<Vec<_>>>()?);
        let (repeat, mut known) = monitor.prepare(flags)?;
        let watches = monitor.monitor.watch_all(spans, repeat)?;
        for ((watch, request), range) in watches.into_iter().zip(requests).zip(ranges) {
            range.write(known.insert(monitor.range(watch, request.context)));
        }
        Ok(())
    })
}

/// Ends `count` watches in one batch, and frees their ranges. It passes over null pointers, and
/// sets the others to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_monitor_unwatch_all(
    monitor: Option<&ummunotify_monitor>,
    ranges: *mut *mut ummunotify_range,
    count: usize,
) -> c_int {
    guarded(|| {
        // SAFETY: The caller gives `count` pointers.
        let ranges = unsafe { slice::from_raw_parts_mut(array(ranges, count)?.as_ptr(), count) };
        let watches = ranges
            .iter_mut()
            .filter_map(|range| NonNull::new(std::mem::replace(range, null_mut())))
            // SAFETY: The caller gives each range up.
            .map(|range| unsafe { take_watch(range) });
        given(monitor)?.monitor.unwatch_all(watches);
        Ok(())
    })
}

/// Tells whether the range still has the pages that it had when it was watched. It is false by the
/// time that the replacing call returns, and in a fork child. It takes no lock and no system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_is_valid(range: Option<&ummunotify_range>) -> bool {
    range.is_some_and(|range| range.watch.is_valid())
}

/// Gives the number that names the range in `ummunotify_monitor_drain`. A monitor never reuses an
/// id, and never gives 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_id(range: Option<&ummunotify_range>) -> u64 {
    range.map_or(0, |range| range.watch.id())
}

/// Gives the pointer that the range was watched with, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_context(range: Option<&ummunotify_range>) -> *mut c_void {
    range.map_or(null_mut(), |range| range.context)
}

/// Ends the watch, and frees the range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_unwatch(range: *mut ummunotify_range) -> c_int {
    // SAFETY: The caller gives the range up.
    guarded(|| given(NonNull::new(range)).map(|range| drop(unsafe { take_watch(range) })))
}
