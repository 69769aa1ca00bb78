// SPDX-License-Identifier: GPL-2.0

//! How much each user may hold.

use crate::{
    os::{
        error::{Result, EINVAL, EMFILE, ENOSPC},
        index::{Index, Item},
        interface::Opener,
        lock_class, total_ram_pages, Arc, Mutex, Word64, PAGE_SIZE,
    },
    protocol::words::Word,
};

/// An upper bound on what a watch costs, with its status word and the allocator's overhead.
const WATCH_COST: u64 = 160;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) watches: u64,
    pub(crate) files: u64,
    pub(crate) pages: u64,
}

impl Limits {
    /// Replaces each zero by its default.
    fn or_defaults(self) -> Self {
        let or = |value, default| if value == 0 { default } else { value };
        let ram_pages = total_ram_pages();
        Self {
            watches: or(self.watches, ram_pages / 8 * PAGE_SIZE as u64 / WATCH_COST),
            files: or(self.files, 4096),
            pages: or(self.pages, ram_pages / 16),
        }
    }
}

/// How much of one resource a user has left.
pub(super) struct Quota(Word64);

impl Quota {
    /// Fails with `ENOSPC`, and takes nothing, if too little is left.
    pub(super) fn take(&self, amount: usize) -> Result {
        let mut left = self.0.load();
        loop {
            let rest = left.checked_sub(amount as u64).ok_or(ENOSPC)?;
            match self.0.exchange_if(left, rest) {
                Ok(()) => return Ok(()),
                Err(current) => left = current,
            }
        }
    }

    pub(super) fn give(&self, amount: usize) {
        self.0.fetch_add(amount as u64);
    }
}

/// The quotas that the files of one user share.
pub(super) struct Quotas {
    pub(super) watches: Quota,
    pub(super) pages: Quota,
}

/// Pages taken from a user's quota, until this is dropped.
pub(super) struct PageCharge {
    quotas: Arc<Quotas>,
    pages: Word64,
}

impl PageCharge {
    pub(super) fn new(quotas: Arc<Quotas>) -> Self {
        Self {
            quotas,
            pages: Word64::new(0),
        }
    }

    /// Adds `pages` to the charge, unless they are over the quota or `allocate` fails.
    pub(super) fn pay<T>(&self, pages: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        self.quotas.pages.take(pages)?;
        let allocation = allocate().inspect_err(|_| self.quotas.pages.give(pages))?;
        self.pages.fetch_add(pages as u64);
        Ok(allocation)
    }

    pub(super) fn pages(&self) -> usize {
        self.pages.load() as usize
    }
}

impl Drop for PageCharge {
    fn drop(&mut self) {
        self.quotas.pages.give(self.pages());
    }
}

struct Account {
    files: u64,
    quotas: Arc<Quotas>,
}

/// The users who have a file open.
pub(crate) struct Users {
    limits: Limits,
    accounts: Mutex<Index<Account>>,
}

impl Users {
    /// A limit of zero stands for the default.
    pub(crate) fn new(limits: Limits) -> Result<Arc<Self>> {
        Arc::new(Self {
            limits: limits.or_defaults(),
            accounts: Mutex::new(Index::new(), lock_class!(c"Users::accounts"))?,
        })
    }
}

/// The user whose limits apply. Inside a user namespace that an ordinary user made, that is the
/// maker, so that subordinate uids do not multiply the limits.
fn responsible_user(opener: Opener) -> u32 {
    match opener.namespace_owner {
        0 => opener.user,
        maker => maker,
    }
}

/// One open file, counted against the user who opened it.
pub(super) struct Ticket {
    users: Arc<Users>,
    uid: u64,
    pub(super) quotas: Arc<Quotas>,
}

impl Ticket {
    /// Fails with `EMFILE` if the user has too many files.
    pub(super) fn new(users: &Arc<Users>, opener: Opener) -> Result<Self> {
        let (limits, uid) = (users.limits, responsible_user(opener).into());
        let mut accounts = users.accounts.lock();
        let mut entry = match accounts.get(uid) {
            Some(entry) => entry,
            None => {
                let quotas = Arc::new(Quotas {
                    watches: Quota(Word64::new(limits.watches)),
                    pages: Quota(Word64::new(limits.pages)),
                })?;
                let account = Item::keyed(uid, Account { files: 0, quotas })?;
                accounts.insert(account).map_err(|_| EINVAL)?
            }
        };
        let account = entry.value();
        if account.files >= limits.files {
            return Err(EMFILE);
        }
        account.files += 1;
        Ok(Self {
            users: users.clone(),
            uid,
            quotas: account.quotas.clone(),
        })
    }

    pub(super) fn limits(&self) -> Limits {
        self.users.limits
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(mut entry) = self.users.accounts.lock().get(self.uid) {
            entry.value().files -= 1;
            if entry.value().files == 0 {
                entry.remove();
            }
        }
    }
}
