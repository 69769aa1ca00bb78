// SPDX-License-Identifier: GPL-2.0

//! What the files of all users have in common.

use super::{
    limits::{set_defaults, Quotas},
    monitor::Monitor,
    registry::{Member, Registry},
};
use crate::os::{
    admin, await_callbacks,
    error::{Result, EINTR, EMFILE, ERESTARTNOINTR},
    interface::{MappingLock, Opener, Payer, Resource, SpaceId},
    lock_class,
    notifier::{Notifier, Notifiers},
    Arc,
};

/// The kernel frees a dropped notifier after a grace period. A user may have this many more
/// notifiers than their limit on files before they are made to wait for that.
const SPARE_NOTIFIERS: u64 = 64;

pub(crate) struct Device {
    users: Arc<Registry<Quotas>>,
    spaces: Arc<Registry<Notifier<Monitor>>>,
    /// Each monitor is a member under the user who attached it, until it has been freed.
    monitors: Arc<Registry<()>>,
    notifiers: Notifiers,
}

impl Device {
    pub(crate) fn new() -> Result<Arc<Self>> {
        set_defaults();
        let device = Self {
            users: Registry::new(lock_class!(c"Device::users"))?,
            spaces: Registry::new(lock_class!(c"Device::spaces"))?,
            monitors: Registry::new(lock_class!(c"Device::monitors"))?,
            notifiers: Notifiers::new()?,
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
        let most = admin::limit(Resource::Files);
        let joined = Member::join(&self.users, user.into(), most, || Ok(Quotas::new()));
        if matches!(joined, Err(EMFILE)) {
            admin::note_refusal(Resource::Files);
        }
        joined
    }

    /// The one monitor of `space`, which is the caller's. Attaching it takes all of the caller's
    /// mapping locks.
    pub(super) fn monitor(
        &self,
        user: &Member<Quotas>,
        space: SpaceId,
        held: Option<&MappingLock>,
    ) -> Result<Member<Notifier<Monitor>>> {
        let attach = || {
            let counted = Member::join(&self.monitors, user.key(), u64::MAX, || Ok(()))?;
            self.notifiers.attach(Monitor::new(counted)?, held)
        };
        // Any signal stops an attachment, and our callers do not expect to retry.
        Member::join(&self.spaces, space.key(), u64::MAX, attach).map_err(|error| match error {
            EINTR => ERESTARTNOINTR,
            other => other,
        })
    }

    /// Keeps a loop of `open` and `close` from piling up notifiers.
    pub(super) fn limit_lingering(&self, user: &Member<Quotas>) {
        let most = admin::limit(Resource::Files).saturating_add(SPARE_NOTIFIERS);
        if self.monitors.members(user.key()) > most {
            await_callbacks();
        }
    }
}
