// SPDX-License-Identifier: BSD-2-Clause

//! Registers a buffer through the cache before each of three transfers. The second is a hit. Before
//! the third the buffer is freed and made anew, so the cache registers the new pages.

use ummunotify::{Access, Cache, Options, Result, verbs::Verbs};

/// So large that the allocator returns it to the kernel when it is freed.
const SIZE: usize = 64 << 20;

/// Returns the key that a peer would need to read `buffer`.
fn transfer(cache: &Cache<Verbs>, buffer: &[u8]) -> Result<u32> {
    let region = cache.get(buffer.as_ptr() as usize, buffer.len(), Access::REMOTE_READ)?;
    println!(
        "{:p}: lkey {:#x}, rkey {:#x}",
        buffer.as_ptr(),
        region.local_key(),
        region.remote_key()
    );
    // Post the work request here, and keep `region` until it completes.
    Ok(region.remote_key())
}

fn main() -> Result<()> {
    let options = Options::default().max_bytes(1 << 30).strict(true);
    let cache = Cache::new(Verbs::open(None)?, options)?;

    let buffer = vec![1; SIZE];
    let first = transfer(&cache, &buffer)?;
    assert_eq!(transfer(&cache, &buffer)?, first);

    drop(buffer);
    // Lookups are right without this. It unpins the old pages sooner.
    cache.progress();
    assert_eq!(cache.statistics().pinned_bytes, 0);

    let buffer = vec![2; SIZE];
    assert_ne!(transfer(&cache, &buffer)?, first);

    let statistics = cache.statistics();
    println!("{statistics:#?}");
    assert_eq!((statistics.hits, statistics.misses), (1, 2));
    Ok(())
}
