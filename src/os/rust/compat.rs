// SPDX-License-Identifier: GPL-2.0

//! Every difference between the supported kernel series. `Kbuild` sets the condition.

use kernel::sync::barrier;

pub(super) fn full_fence() {
    #[cfg(before_linux_7_3)]
    barrier::smp_mb();
    #[cfg(not(before_linux_7_3))]
    barrier::smp_mb(barrier::Full);
}
