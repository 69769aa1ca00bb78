// SPDX-License-Identifier: GPL-2.0

//! How much each user may hold.

use kernel::{
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

use crate::os::mm::total_ram_pages;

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
    pub(crate) fn or_defaults(self) -> Self {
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
pub(crate) struct Quota(Atomic<u64>);

impl Quota {
    /// Fails with `ENOSPC`, and takes nothing, if too little is left.
    pub(crate) fn take(&self, amount: usize) -> Result {
        let mut left = self.0.load(Relaxed);
        loop {
            let rest = left.checked_sub(amount as u64).ok_or(ENOSPC)?;
            match self.0.cmpxchg(left, rest, Relaxed) {
                Ok(_) => return Ok(()),
                Err(current) => left = current,
            }
        }
    }

    pub(crate) fn give(&self, amount: usize) {
        self.0.add(amount as u64, Relaxed);
    }
}

/// The quotas that the files of one user share.
pub(crate) struct Quotas {
    pub(crate) watches: Quota,
    pub(crate) pages: Quota,
}

struct Account {
    files: u64,
    quotas: Arc<Quotas>,
}

/// The users who have a file open.
#[pin_data]
pub(crate) struct Users {
    limits: Limits,
    #[pin]
    accounts: Mutex<RBTree<u32, Account>>,
}

impl Users {
    pub(crate) fn new(limits: Limits) -> Result<Arc<Self>> {
        let users = pin_init!(Self {
            limits,
            accounts <- new_mutex!(RBTree::new(), "Users::accounts"),
        });
        Arc::pin_init(users, GFP_KERNEL)
    }
}

/// One open file, counted against the user who opened it.
pub(crate) struct Ticket {
    users: Arc<Users>,
    uid: u32,
    pub(crate) quotas: Arc<Quotas>,
}

impl Ticket {
    /// Fails with `EMFILE` if the user has too many files.
    pub(crate) fn new(users: &Arc<Users>, uid: u32) -> Result<Self> {
        let limits = users.limits;
        let mut accounts = users.accounts.lock();
        let quotas = match accounts.get_mut(&uid) {
            Some(account) if account.files >= limits.files => return Err(EMFILE),
            Some(account) => {
                account.files += 1;
                account.quotas.clone()
            }
            None => {
                let quotas = Quotas {
                    watches: Quota(Atomic::new(limits.watches)),
                    pages: Quota(Atomic::new(limits.pages)),
                };
                let quotas = Arc::new(quotas, GFP_KERNEL_ACCOUNT)?;
                let account = Account {
                    files: 1,
                    quotas: quotas.clone(),
                };
                accounts.try_create_and_insert(uid, account, GFP_KERNEL_ACCOUNT)?;
                quotas
            }
        };
        Ok(Self {
            users: users.clone(),
            uid,
            quotas,
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        self.users.limits
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut accounts = self.users.accounts.lock();
        match accounts.get_mut(&self.uid) {
            Some(account) if account.files > 1 => account.files -= 1,
            _ => drop(accounts.remove(&self.uid)),
        }
    }
}
