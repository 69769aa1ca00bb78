// SPDX-License-Identifier: BSD-2-Clause

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{error::Result, mapping::Mapping};

/// Tells in one load whether this is a fork child of the process that made it. Unlike an atfork
/// handler, it also sees a raw `clone`, and leaves nothing behind after `dlclose`.
pub(crate) struct ForkGuard(Mapping);

impl ForkGuard {
    pub(crate) fn new() -> Result<Self> {
        let page = Mapping::wiped_on_fork(size_of::<AtomicU32>())?;
        page.first_word::<AtomicU32>().store(1, Relaxed);
        Ok(Self(page))
    }

    #[inline]
    pub(crate) fn in_child(&self) -> bool {
        self.0.first_word::<AtomicU32>().load(Relaxed) == 0
    }
}
