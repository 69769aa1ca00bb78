// SPDX-License-Identifier: BSD-2-Clause

//! The libibverbs backend, on the guest's RDMA device.

#![cfg(feature = "verbs")]

mod support;

use support::field;
use ummunotify::{Access, Backend, Cache, Options, verbs::Verbs};

fn pinned_kib() -> usize {
    field("/proc/self/status", "VmPin:")
}

#[test]
fn region_keeps_its_domain_open() {
    let buffer = vec![1u8; 1 << 20];
    let start = buffer.as_ptr() as usize;
    let [first, second] = [(); 2].map(|()| Verbs::open(None).unwrap());
    let region = first
        .register(start..start + buffer.len(), Access::LOCAL_WRITE)
        .unwrap();
    // Closing the device would unpin the region, and free what `deregister` reads.
    drop(first);
    assert!(pinned_kib() >= 1024);
    second.deregister(region);
    assert_eq!(pinned_kib(), 0);
}

#[test]
fn device_takes_optional_flags_and_empty_requests() {
    let cache = Cache::new(Verbs::open(None).unwrap(), Options::default().strict(true)).unwrap();
    let key = |access| {
        cache
            .get(0, 0, Access::REMOTE_WRITE | access)
            .unwrap()
            .remote_key()
    };
    let flags = [Access::empty(), Access::RELAXED_ORDERING];
    let keys = flags.map(key);
    assert_ne!(keys[0], keys[1]);
    assert_eq!(flags.map(key), keys);
}
