// SPDX-License-Identifier: BSD-2-Clause

//! A program that closes the library's descriptors, whose numbers are then reused.

mod support;

use std::{
    fs::{self, File},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
    process::Command,
    time::Duration,
};

use support::{Arena, Ledger, watches_in_kernel};
use ummunotify::{Access, Error, Monitor, Options, Repeat};

fn close(number: RawFd) {
    // SAFETY: Rust's rules forbid this, and the library is tested for surviving it.
    assert_eq!(unsafe { libc::close(number) }, 0);
}

/// Puts another file under a number, without the library's knowledge.
fn replace(number: RawFd, with: impl AsFd) -> OwnedFd {
    // SAFETY: As for `close`. The number is then ours.
    unsafe {
        assert_eq!(libc::dup2(with.as_fd().as_raw_fd(), number), number);
        OwnedFd::from_raw_fd(number)
    }
}

fn is_open(fd: &OwnedFd) -> bool {
    rustix::io::fcntl_getfd(fd).is_ok()
}

/// Each monitor's first watch has the same token and status word as the other's.
#[test]
fn another_monitor_under_the_number_gives_no_stale_watch_and_loses_nothing() {
    let arena = Arena::new(2);
    let actions: [fn(Monitor, &Arena); 2] = [
        |first, arena| {
            let watch = first.watch(arena.pages(1..2), Repeat::Once);
            assert!(matches!(watch, Err(Error::Closed)));
        },
        |first, _| drop(first),
    ];
    for (action, other_is_used) in actions
        .into_iter()
        .flat_map(|action| [(action, false), (action, true)])
    {
        let [first, other] = [(); 2].map(|()| Monitor::open().unwrap());
        let kept = first.watch(arena.pages(0..1), Repeat::Once).unwrap();
        let others = other_is_used.then(|| other.watch(arena.pages(1..2), Repeat::Once).unwrap());
        let reused = replace(first.as_fd().as_raw_fd(), &other);
        action(first, &arena);
        assert!(kept.is_valid());
        arena.discard(0..1);
        assert!(!kept.is_valid());
        drop(kept);
        assert!(is_open(&reused) && others.iter().all(|watch| watch.is_valid()));
        assert_eq!(watches_in_kernel(&other), others.iter().len());
    }
}

#[test]
fn spare_watch_is_not_looked_for_in_the_other_file() {
    let [first, other] = [(); 2].map(|()| Monitor::open().unwrap());
    drop([&first, &other].map(|monitor| monitor.watch(1..2, Repeat::Once)));
    let _reused = replace(first.as_fd().as_raw_fd(), &other);
    let refused = first.watch(1..2, Repeat::Once);
    assert!(matches!(refused, Err(Error::Closed)));
    assert_eq!(watches_in_kernel(&other), 0);
}

#[test]
fn status_word_that_only_the_other_file_has_is_not_read() {
    let [first, other] = [(); 2].map(|()| Monitor::open().unwrap());
    let _reused = replace(first.as_fd().as_raw_fd(), &other);
    assert!(matches!(
        first.watch(1..2, Repeat::Once),
        Err(Error::Closed)
    ));
}

#[test]
fn last_watch_that_the_user_may_have_is_not_taken_from_the_other_file() {
    let [first, other, hog] = [(); 3].map(|()| Monitor::open().unwrap());
    let _kept = first.watch(1..2, Repeat::Once).unwrap();
    let mut rest: Vec<_> = std::iter::from_fn(|| hog.watch(1..2, Repeat::Once).ok()).collect();
    hog.unwatch_all(rest.pop());
    let _reused = replace(first.as_fd().as_raw_fd(), &other);
    assert!(first.watch(2..3, Repeat::Once).is_err());
    assert_eq!(watches_in_kernel(&other), 0);
    hog.unwatch_all(rest);
}

#[test]
fn another_monitors_backlog_is_left_to_it() {
    let arena = Arena::new(1);
    let [first, other] = [(); 2].map(|()| Monitor::open().unwrap());
    let ranges = || std::iter::repeat_n(arena.pages(0..1), 1100);
    let _watches =
        [&first, &other].map(|monitor| monitor.watch_all(ranges(), Repeat::Once).unwrap());
    arena.discard(0..1);
    let _reused = replace(first.as_fd().as_raw_fd(), &other);
    assert!(matches!(first.drain(&mut Vec::new()), Err(Error::Closed)));
    let mut events = Vec::new();
    other.drain(&mut events).unwrap();
    assert_eq!(events.len(), 1100);
}

#[test]
fn files_under_the_numbers_of_a_monitor_and_its_thread_are_not_touched() {
    let monitor = Monitor::open().unwrap();
    let next_number = File::open("/").unwrap().as_raw_fd();
    let listener = monitor.listen(Duration::ZERO, || {}).unwrap();
    let target = fs::read_link(format!("/proc/self/fd/{next_number}")).unwrap();
    assert!(target.to_string_lossy().starts_with("socket:"));

    let (ours, peer) = UnixStream::pair().unwrap();
    let reused = [monitor.as_fd().as_raw_fd(), next_number].map(|number| replace(number, &ours));
    assert!(matches!(monitor.limits(), Err(Error::Closed)));
    drop((listener, monitor));
    assert!(reused.iter().all(is_open));
    // The socket is neither shut down nor written to.
    assert_eq!(rustix::io::write(&peer, b"x"), Ok(1));
    peer.set_nonblocking(true).unwrap();
    assert_eq!(
        rustix::io::read(&peer, &mut [0]),
        Err(rustix::io::Errno::AGAIN)
    );
}

#[test]
fn cache_misses_and_says_why() {
    if std::env::var_os("AS_CHILD").is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let child = child.arg("cache_misses_and_says_why").env("AS_CHILD", "1");
        let output = child.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{output:?}");
        return assert_eq!(said.matches("the program closed").count(), 1, "{said}");
    }
    let ((first, ledger), arena) = (Ledger::open(Options::default()), Arena::new(2));
    let get = |page| {
        *first
            .get(arena.pages(page..page + 1).start, 1, Access::empty())
            .unwrap()
    };
    get(0);
    let number = first.fd().unwrap().as_raw_fd();
    close(number);
    let (second, _) = Ledger::open(Options::default());
    assert_eq!(second.fd().unwrap().as_raw_fd(), number);
    assert_eq!([1, 1, 0].map(get), [2, 3, 4]);
    assert!(first.fd().is_none() && ledger.accounts().live.is_empty());
    drop(first);
    assert_eq!(watches_in_kernel(second.fd().unwrap()), 0);
}
