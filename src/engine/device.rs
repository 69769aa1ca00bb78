// SPDX-License-Identifier: GPL-2.0

//! What the files of all users have in common.

use super::{
    limits::{Limits, Quotas},
    monitor::Monitor,
    registry::{Member, Registry},
};
use crate::{
    os::{
        await_callbacks,
        error::{Result, EINTR, ERESTARTNOINTR},
        interface::{MappingLock, Opener, Payer, SpaceId},
        lock_class, Arc, Notifier, Word64,
    },
    protocol::words::Word,
};

/// The kernel frees a dropped notifier after a grace period. With more than this many waiting for
/// that, whoever closes a file waits too.
const MAX_LINGERING: u64 = 1024;

pub(crate) struct Device {
    pub(super) limits: Limits,
    users: Arc<Registry<Quotas>>,
    spaces: Arc<Registry<Notifier<Monitor>>>,
    /// The number of monitors, which includes those that linger.
    monitors: Arc<Word64>,
}

impl Device {
    /// A limit of zero stands for the default.
    pub(crate) fn new(limits: Limits) -> Result<Arc<Self>> {
        let device = Self {
            limits: limits.or_defaults(),
            users: Registry::new(lock_class!(c"Device::users"))?,
            spaces: Registry::new(lock_class!(c"Device::spaces"))?,
            monitors: Arc::new(Word64::new(0), Payer::Kernel)?,
        };
        Arc::new(device, Payer::Kernel)
    }

    /// Counts a file against its user. Fails with `EMFILE` if they have too many.
    pub(super) fn admit(&self, opener: Opener) -> Result<Member<Quotas>> {
        // Inside a user namespace that an ordinary user made, the limits are the maker's, so that
        // subordinate uids do not multiply them.
        let user = match opener.namespace_owner {
            0 => opener.user,
            maker => maker,
        };
        let quotas = || Ok(Quotas::new(self.limits));
        Member::join(&self.users, user.into(), self.limits.files, quotas)
    }

    /// The one monitor of `space`, which is the caller's. Attaching it takes all of the caller's
    /// mapping locks.
    pub(super) fn monitor(
        &self,
        space: SpaceId,
        held: Option<&MappingLock>,
    ) -> Result<Member<Notifier<Monitor>>> {
        let attach = || Notifier::new(Monitor::new(&self.monitors)?, held);
        // Any signal stops an attachment, and our callers do not expect to retry.
        Member::join(&self.spaces, space.key(), u64::MAX, attach).map_err(|error| match error {
            EINTR => ERESTARTNOINTR,
            other => other,
        })
    }

    /// Keeps a loop of `open` and `close` from piling up notifiers.
    pub(super) fn limit_lingering(&self) {
        if self.monitors.load() > self.spaces.len() as u64 + MAX_LINGERING {
            await_callbacks();
        }
    }
}

impl Drop for Device {
    /// The code that frees a notifier must not be unloaded before it has run. What is left of it
    /// after the count runs with preemption off, and unloading waits for that.
    fn drop(&mut self) {
        while self.monitors.load() != 0 {
            await_callbacks();
        }
    }
}
