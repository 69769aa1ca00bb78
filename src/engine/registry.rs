// SPDX-License-Identifier: GPL-2.0

//! Values that are shared by a key, such as a user's quotas. Each lives while it has members.

use core::ops::Deref;

use crate::os::{
    error::{Result, EMFILE},
    interface::Payer,
    map::{Loose, Map},
    Arc, LockClass, SpinLock,
};

struct Known<V> {
    members: u64,
    value: Arc<V>,
}

/// Every user takes its lock, so nothing is allocated or freed under that.
pub(super) struct Registry<V>(SpinLock<Map<Known<V>>>);

impl<V> Registry<V> {
    pub(super) fn new(class: LockClass) -> Result<Arc<Self>> {
        Arc::new(Self(SpinLock::new(Map::new(), class)?), Payer::Kernel)
    }

    pub(super) fn members(&self, key: u64) -> u64 {
        self.0.lock().get(key).map_or(0, |known| known.members)
    }
}

/// One share in a value. Dropping it does not sleep, unless dropping the value does.
pub(super) struct Member<V> {
    value: Arc<V>,
    registry: Arc<Registry<V>>,
    key: u64,
}

impl<V> Member<V> {
    /// Fails with `EMFILE` if the value has `most` members. If two callers make it at once, the
    /// first to finish wins, so that neither waits for the other.
    pub(super) fn join(
        registry: &Arc<Registry<V>>,
        key: u64,
        most: u64,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<Self> {
        let join = |map: &mut Map<Known<V>>| {
            let known = map.get(key)?;
            Some((known.members < most).then(|| {
                known.members += 1;
                Self {
                    value: known.value.clone(),
                    registry: registry.clone(),
                    key,
                }
            }))
        };
        if let Some(joined) = join(&mut registry.0.lock()) {
            return joined.ok_or(EMFILE);
        }
        let value = Arc::new(make()?, Payer::Kernel)?;
        let made = Loose::new(key, Known { members: 0, value }, Payer::Kernel)?;
        let mut map = registry.0.lock();
        let too_late = map.insert(made);
        let joined = join(&mut map);
        drop((map, too_late));
        joined.flatten().ok_or(EMFILE)
    }

    pub(super) fn key(&self) -> u64 {
        self.key
    }

    pub(super) fn share(&self) -> Arc<V> {
        self.value.clone()
    }
}

impl<V> Deref for Member<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> Drop for Member<V> {
    fn drop(&mut self) {
        let mut map = self.registry.0.lock();
        let was_last = map.get(self.key).is_some_and(|known| {
            known.members -= 1;
            known.members == 0
        });
        let removed = was_last.then(|| map.remove(self.key));
        drop((map, removed));
    }
}
