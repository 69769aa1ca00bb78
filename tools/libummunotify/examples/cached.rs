// SPDX-License-Identifier: BSD-2-Clause

//! Registers a buffer through the cache before each of three transfers. The second is a hit,
//! unless the kernel has reported the buffer meanwhile. Before the third the buffer is freed and
//! made anew, so the cache registers the new pages.

use ummunotify::{Access, Cache, Options, Result, verbs::Verbs};

/// So large that the allocator returns it to the kernel when it is freed.
const SIZE: usize = 64 << 20;

fn transfer(cache: &Cache<Verbs>, buffer: &[u8]) -> Result<()> {
    let region = cache.get(buffer.as_ptr() as usize, buffer.len(), Access::REMOTE_READ)?;
    println!(
        "{:p}: lkey {:#x}, rkey {:#x}",
        buffer.as_ptr(),
        region.local_key(),
        region.remote_key()
    );
    // Post the work request here, and keep `region` until it completes.
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::default().max_bytes(1 << 30).strict(true);
    let cache = Cache::new(Verbs::open(None)?, options)?;

    let buffer = vec![1; SIZE];
    transfer(&cache, &buffer)?;
    transfer(&cache, &buffer)?;

    drop(buffer);
    // Lookups are right without this. It unpins the old pages sooner.
    cache.progress();
    println!("{} bytes pinned", cache.statistics().pinned_bytes);

    let buffer = vec![2; SIZE];
    transfer(&cache, &buffer)?;

    let statistics = cache.statistics();
    println!("{} hits, {} misses", statistics.hits, statistics.misses);
    Ok(())
}
