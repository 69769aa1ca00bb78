// SPDX-License-Identifier: BSD-2-Clause

//! The optional thread that waits for events.

use std::{
    fmt,
    mem::{ManuallyDrop, MaybeUninit},
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::net::UnixDatagram,
    },
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{descriptor::Descriptor, watcher::Monitor};
use crate::{
    error::{Error, Result},
    sync::{Mutex, lock},
};

struct Orders {
    /// Shutting this socket down stops the thread. Unlike an eventfd, it has an inode of its own,
    /// by which [`Descriptor`] knows it.
    stop: Descriptor,
    /// `None` once the listener is dropped.
    react: Mutex<Option<Box<dyn FnMut() + Send>>>,
}

/// A thread from [`Monitor::listen`]. Dropping this stops it, and waits for it.
///
/// ```
/// use std::{sync::mpsc, time::Duration};
///
/// use ummunotify::{Monitor, Repeat};
///
/// let monitor = Monitor::open()?;
/// let ((sender, dead), same) = (mpsc::channel(), monitor.clone());
/// let _listener = monitor.listen(Duration::from_millis(10), move || {
///     let mut events = Vec::new();
///     same.drain(&mut events).unwrap();
///     events.iter().for_each(|event| sender.send(event.id).unwrap());
/// })?;
///
/// let buffer = vec![0u8; 64 << 20];
/// let start = buffer.as_ptr() as usize;
/// let watch = monitor.watch(start..start + buffer.len(), Repeat::Once)?;
/// drop(buffer);
/// assert_eq!(dead.recv(), Ok(watch.id()));
/// # Ok::<(), ummunotify::Error>(())
/// ```
#[must_use = "dropping a listener stops its thread"]
pub struct Listener {
    monitor: Monitor,
    orders: Arc<Orders>,
    thread: ManuallyDrop<JoinHandle<()>>,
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
        react: impl FnMut() + Send + 'static,
    ) -> Result<Listener> {
        self.device().fd()?;
        let delay =
            Timespec::try_from(delay).map_err(|_| Error::Invalid("the delay is too long"))?;
        let stop = UnixDatagram::unbound().map_err(Error::system("make a socket"))?;
        let orders = Arc::new(Orders {
            stop: Descriptor::new(stop.into())?,
            react: Mutex::new(Some(Box::new(react))),
        });
        let (monitor, given) = (self.clone(), Arc::clone(&orders));
        let work = move || {
            while wait_and_react(&monitor, &given, &delay).is_some() {}
            // One last call lets the owner find that the program closed the descriptor.
            if !monitor.has_fd() {
                lock(&given.react).iter_mut().for_each(|react| react());
            }
        };
        let thread =
            with_signals_blocked(|| thread::Builder::new().name("ummunotify".into()).spawn(work))
                .map_err(Error::system("start a thread"))?;
        Ok(Listener {
            monitor: self.clone(),
            orders,
            thread: ManuallyDrop::new(thread),
        })
    }
}

/// Returns `None` when the thread is to end: it was told to, or the program closed a descriptor.
fn wait_and_react(monitor: &Monitor, orders: &Orders, delay: &Timespec) -> Option<()> {
    let mut ready = [
        PollFd::from_borrowed_fd(orders.stop.checked().ok()?, PollFlags::IN),
        PollFd::from_borrowed_fd(monitor.device().fd().ok()?, PollFlags::IN),
    ];
    let _ = poll(&mut ready, None);
    if ready[1].revents().intersects(!PollFlags::IN) || poll(&mut ready[..1], Some(delay)) == Ok(1)
    {
        return None;
    }
    // Readable with no event: the number may be that of another file of the device by now.
    if !monitor.has_events() {
        monitor.device().proven_fd().ok()?;
    }
    lock(&orders.react).as_mut().map(|react| react())
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The thread is the parent's, and so is the socket.
        if self.monitor.is_inherited() {
            return;
        }
        // SAFETY: The field is not used again.
        let thread = unsafe { ManuallyDrop::take(&mut self.thread) };
        // SAFETY: The call takes no pointer, and the socket is ours.
        let shut = |stop: BorrowedFd| unsafe { libc::shutdown(stop.as_raw_fd(), libc::SHUT_RD) };
        if self.orders.stop.checked().is_ok_and(|stop| shut(stop) == 0) {
            let _ = thread.join();
        } else {
            // The program closed the socket, so nothing can wake the thread, which is left asleep.
            stay_loaded();
        }
        let react = lock(&self.orders.react).take();
        drop(react);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Listener")
            .field("monitor", &self.monitor)
            .finish_non_exhaustive()
    }
}

/// Keeps `dlclose` from unmapping this code.
fn stay_loaded() {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: If `dladdr` succeeds it fills in `info`, with the name of a file that is loaded.
    unsafe {
        if libc::dladdr(stay_loaded as *const _, info.as_mut_ptr()) != 0 {
            libc::dlopen(info.assume_init().dli_fname, flags);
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
