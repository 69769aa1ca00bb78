// SPDX-License-Identifier: BSD-2-Clause

//! Which stack each protection domain belongs to.

use std::sync::atomic::AtomicBool;

use super::sys::Domain;
use crate::{
    ledger::Limits,
    policy::status,
    process::{
        self,
        table::{Row, Table},
    },
    stacks::{Owner, Route},
};

pub(super) struct Known {
    pub(super) owner: Owner,
    /// Of the cache at libibverbs.
    pub(super) limits: Limits,
    pub(super) has_cached: AtomicBool,
    is_to_be_cached: bool,
    process: u32,
}

impl Known {
    pub(super) fn new(owner: Owner, limits: Limits) -> Self {
        Self {
            owner,
            limits,
            has_cached: AtomicBool::new(false),
            is_to_be_cached: !process::is_audited() && owner.is_to_be_cached(),
            process: std::process::id(),
        }
    }

    pub(super) fn route(&self) -> Route {
        match self.owner.route() {
            Route::Watched | Route::Announced
                if self.is_to_be_cached && !status::has_cache(self.owner.stack()) =>
            {
                Route::Beneath("--cache-for names it")
            }
            route => route,
        }
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

/// By the address of the `struct ibv_pd`. The tag is that of its `struct ibv_context`.
pub(super) static DOMAINS: Table<Known> = Table::new();

pub(super) fn get(domain: Domain) -> Option<&'static Row<Known>> {
    DOMAINS.get(domain.addr())
}

pub(super) fn all() -> impl Iterator<Item = usize> {
    DOMAINS.rows().map(Row::key)
}
