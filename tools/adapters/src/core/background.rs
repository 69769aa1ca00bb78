// SPDX-License-Identifier: BSD-2-Clause

//! Threads that pass events to a stack while the program makes no call to it.
//!
//! They take the stack's locks, so none of them may be at work when the process forks or ends.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use ummunotify::Monitor;

/// Long enough not to disturb the rank.
const DELAY: Duration = Duration::from_millis(250);

/// Held at work. It is the C library's, because fork handlers lock and unlock it apart.
static mut AT_WORK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
static ENDING: AtomicBool = AtomicBool::new(false);

extern "C" fn hold() {
    // SAFETY: The mutex is initialised, never moves, and is touched only by these two functions.
    unsafe { libc::pthread_mutex_lock(&raw mut AT_WORK) };
}

/// # Safety
///
/// This thread, or the one that it was forked from, has called [`hold`].
unsafe extern "C" fn let_go() {
    // SAFETY: As in `hold`, and the caller holds the mutex.
    unsafe { libc::pthread_mutex_unlock(&raw mut AT_WORK) };
}

fn alone(work: impl FnOnce()) {
    hold();
    work();
    // SAFETY: It was held just now.
    unsafe { let_go() };
}

/// Waits for the work in progress, and forbids any more.
pub(crate) extern "C" fn end() {
    alone(|| ENDING.store(true, Relaxed));
}

/// Calls `sweep` soon after each event, until the process ends.
pub(crate) fn start(monitor: &Monitor, sweep: fn()) {
    static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
    if !HAS_HANDLERS.swap(true, Relaxed) {
        // SAFETY: A preloaded library stays loaded. `let_go` runs after `hold`, on its thread.
        unsafe {
            libc::pthread_atfork(Some(hold), Some(let_go), Some(let_go));
            libc::atexit(end);
        }
    }
    let work = move || {
        alone(|| {
            if !ENDING.load(Relaxed) {
                sweep();
            }
        })
    };
    // Without the thread, the program's own calls still sweep.
    std::mem::forget(monitor.listen(DELAY, work));
}
