// SPDX-License-Identifier: GPL-2.0

//! Every difference between the supported kernel series. `Kbuild` sets the condition.

use kernel::{module_param::ModuleParamAccess, prelude::*, sync::barrier};

pub(crate) use series::*;

#[cfg(not(before_linux_7_3))]
mod series {
    use super::*;

    pub(crate) type WaitQueue = kernel::sync::poll::PollCondVarBox;

    pub(crate) fn new_wait_queue() -> Result<WaitQueue> {
        Ok(WaitQueue::new(c"ummunotify", kernel::static_lock_class!())?)
    }

    pub(crate) fn full_fence() {
        barrier::smp_mb(barrier::Full);
    }

    pub(crate) fn parameter(parameter: &ModuleParamAccess<u64>) -> u64 {
        parameter.value()
    }
}

#[cfg(before_linux_7_3)]
mod series {
    use super::*;

    /// Dropping it waits for an RCU grace period, so `close` is slower than on later kernels.
    pub(crate) type WaitQueue = Pin<KBox<kernel::sync::poll::PollCondVar>>;

    pub(crate) fn new_wait_queue() -> Result<WaitQueue> {
        KBox::pin_init(kernel::new_poll_condvar!("ummunotify"), GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn full_fence() {
        barrier::smp_mb();
    }

    pub(crate) fn parameter(parameter: &ModuleParamAccess<u64>) -> u64 {
        *parameter.value()
    }
}
