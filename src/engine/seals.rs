// SPDX-License-Identifier: GPL-2.0

//! The seals of one file's watches, as they are under the spinlock.
//!
//! A watch with a seal is `Kind::Sealed` for as long as its `doubt` covers all that has happened to
//! it. Then the seal is *broken*: the watch is a plain extended one, and can only be compared.

use super::page_list::PageList;
use crate::{
    os::{
        error::{Result, EEXIST},
        interface::Payer,
        map::{Loose, Map},
    },
    protocol::event::Span,
};

pub(super) struct Seal {
    /// Covers what has been invalidated since the watch got its present token.
    pub(super) doubt: Option<Span>,
    /// Absent while a thread compares it, without the lock.
    pub(super) pages: Option<PageList>,
    charged_pages: usize,
}

impl Seal {
    pub(super) fn new(cookie: u64, pages: PageList) -> Result<Loose<Self>> {
        let seal = Self {
            doubt: None,
            charged_pages: pages.charged_pages(),
            pages: Some(pages),
        };
        Loose::new(cookie, seal, Payer::Cgroup)
    }
}

/// By cookie.
pub(super) struct Seals {
    map: Map<Seal>,
    pub(super) charged_pages: usize,
}

impl Seals {
    pub(super) fn new() -> Self {
        Self {
            map: Map::new(),
            charged_pages: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.map.len()
    }

    #[inline]
    pub(super) fn get(&mut self, cookie: u64) -> Option<&mut Seal> {
        self.map.get(cookie)
    }

    /// Takes the seal out of `seal`. On failure it stays there, to be freed after unlocking.
    pub(super) fn add(&mut self, seal: &mut Option<Loose<Seal>>) -> Result {
        let mut new = seal.take().ok_or(EEXIST)?;
        let pages = new.value().charged_pages;
        self.map.insert(new).map_err(|refused| {
            *seal = Some(refused);
            EEXIST
        })?;
        self.charged_pages += pages;
        Ok(())
    }

    /// The caller frees it after unlocking.
    #[inline]
    pub(super) fn remove(&mut self, cookie: u64) -> Option<Loose<Seal>> {
        let mut seal = self.map.remove(cookie)?;
        self.charged_pages -= seal.value().charged_pages;
        Some(seal)
    }

    #[cold]
    pub(super) fn doubt(&mut self, cookie: u64, changed: Span) {
        if let Some(seal) = self.get(cookie) {
            seal.doubt = Some(seal.doubt.map_or(changed, |doubt| doubt.hull(changed)));
        }
    }
}
