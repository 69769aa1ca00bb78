// SPDX-License-Identifier: BSD-2-Clause

//! The optional thread that waits for events.

use std::{
    mem::MaybeUninit,
    os::fd::OwnedFd,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::Monitor;
use crate::{Error, Result};

/// A thread from [`Monitor::listen`]. Dropping this stops it, and waits for it.
pub struct Listener {
    monitor: Monitor,
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Monitor {
    /// Starts a thread that calls `react`, `delay` after an event becomes pending. `react` should
    /// [`drain`](Self::drain) the monitor. During the delay no `munmap` pays for waking the thread.
    ///
    /// Use this to let go of dead registrations. It is no substitute for
    /// [`Watch::is_valid`](super::Watch::is_valid), because the thread can lag.
    pub fn listen(
        &self,
        delay: Duration,
        mut react: impl FnMut() + Send + 'static,
    ) -> Result<Listener> {
        self.device().mappings().ok_or(Error::Forked)?;
        let delay =
            Timespec::try_from(delay).map_err(|_| Error::Invalid("the delay is too long"))?;
        let stop = eventfd(0, EventfdFlags::CLOEXEC).map_err(Error::system("make an eventfd"))?;
        let stop = Arc::new(stop);
        let (monitor, stopped) = (self.clone(), Arc::clone(&stop));
        let work = move || {
            loop {
                let mut ready = [
                    PollFd::new(&stopped, PollFlags::IN),
                    PollFd::new(&monitor, PollFlags::IN),
                ];
                let _ = poll(&mut ready, None);
                // The program may have closed descriptors that were not its own.
                if ready[1].revents().intersects(!PollFlags::IN)
                    || poll(&mut ready[..1], Some(&delay)) == Ok(1)
                {
                    return;
                }
                react();
            }
        };
        let thread =
            with_signals_blocked(|| thread::Builder::new().name("ummunotify".into()).spawn(work))
                .map_err(Error::system("start a thread"))?;
        Ok(Listener {
            monitor: self.clone(),
            stop,
            thread: Some(thread),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        // The thread is the parent's, and so is whoever reads the eventfd.
        if self.monitor.is_inherited() {
            return std::mem::forget(thread);
        }
        if rustix::io::write(&self.stop, &1u64.to_ne_bytes()).is_ok() {
            let _ = thread.join();
        }
    }
}

/// A thread inherits the mask, and so never takes one of the program's signals.
fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `before` is valid for writes.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = action();
    // SAFETY: The call above, which cannot fail, initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}
