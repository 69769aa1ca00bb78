// SPDX-License-Identifier: BSD-2-Clause

//! The one thread that acts on events while the program makes no call.
//!
//! It wakes by the clock, so that it needs no descriptor and no `munmap` pays for waking it. It
//! takes the stacks' locks, so it may not be at work when the process forks or ends.

use std::{
    ffi::c_void,
    mem::MaybeUninit,
    ptr::{null, null_mut},
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use ummunotify::Monitor;

use super::table::Table;

/// Long enough not to disturb the rank.
const PERIOD: Duration = Duration::from_millis(500);

/// Held at work. It is the C library's, because fork handlers lock and unlock it apart.
static mut AT_WORK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
static ENDING: AtomicBool = AtomicBool::new(false);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static TASKS: Table<Box<dyn Fn() + Sync>> = Table::new();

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

fn install_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.swap(true, Relaxed) {
        // SAFETY: A preloaded library stays loaded. `let_go` runs after `hold`, on its thread.
        unsafe {
            libc::pthread_atfork(Some(hold), Some(let_go), Some(let_go));
            libc::atexit(end);
        }
    }
}

/// Keeps out the thread's tasks, `fork`, and other callers of this.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    install_handlers();
    hold();
    let result = work();
    // SAFETY: It was held just now.
    unsafe { let_go() };
    result
}

/// Waits for the work in progress, and forbids any more.
pub(crate) extern "C" fn end() {
    alone(|| ENDING.store(true, Relaxed));
}

/// Calls `task` soon after each event, until the process ends.
pub(crate) fn start(monitor: &Monitor, task: impl Fn() + Sync + 'static) {
    let monitor = monitor.clone();
    repeat(move || {
        if monitor.has_events() {
            task();
        }
    });
}

/// Calls `task` in each period. It is also called in a fork child that has tasks of its own.
pub(crate) fn repeat(task: impl Fn() + Sync + 'static) {
    static PROCESS_WITH_THREAD: AtomicU32 = AtomicU32::new(0);
    install_handlers();
    TASKS.push(Box::new(task));
    let process = std::process::id();
    if PROCESS_WITH_THREAD.swap(process, Relaxed) != process {
        spawn();
    }
}

/// Whether the tasks are being called. Ask after [`repeat`].
pub(crate) fn is_running() -> bool {
    HAS_THREAD.load(Relaxed)
}

/// `std::thread::spawn` would take the loader's lock. If this fails, the program's own calls still
/// act on the events.
fn spawn() {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let mut thread = MaybeUninit::uninit();
    // SAFETY: Each variable is initialised by the first call that gets it. The thread inherits the
    // mask, and so never takes one of the program's signals.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let is_made = libc::pthread_create(thread.as_mut_ptr(), null(), work, null_mut()) == 0;
        HAS_THREAD.store(is_made, Relaxed);
        if is_made {
            libc::pthread_detach(thread.assume_init());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
    }
}

extern "C" fn work(_: *mut c_void) -> *mut c_void {
    // SAFETY: The name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"ummunotify".as_ptr()) };
    loop {
        thread::sleep(PERIOD);
        alone(|| {
            if !ENDING.load(Relaxed) {
                TASKS.values().for_each(|task| task());
            }
        });
    }
}
