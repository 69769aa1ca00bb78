// SPDX-License-Identifier: BSD-2-Clause

//! What this process started with, and Rust's runtime changes before `main`: it ignores `SIGPIPE`,
//! and opens `/dev/null` in the place of a standard stream that is closed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = take_note;

extern "C" fn take_note() {
    // SAFETY: Ignoring a signal runs no code.
    let inherited = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    SIGPIPE.store(inherited, Relaxed);
    for (stream, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: It only asks about a descriptor.
        was_closed.store(unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0, Relaxed);
    }
}

pub fn output_was_closed() -> bool {
    WAS_CLOSED[1].load(Relaxed)
}

/// Makes the program that this process is about to become start as this one did.
pub fn pass_on() {
    // SAFETY: A process starts with a signal ignored or at its default, so the disposition is no
    // pointer to code.
    unsafe { libc::signal(libc::SIGPIPE, SIGPIPE.load(Relaxed)) };
    for (stream, was_closed) in (0..).zip(&WAS_CLOSED) {
        if was_closed.load(Relaxed) {
            // SAFETY: The descriptor stays open until `exec` succeeds.
            unsafe { libc::fcntl(stream, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}
