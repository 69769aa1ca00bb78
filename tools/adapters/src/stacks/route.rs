// SPDX-License-Identifier: BSD-2-Clause

//! What each adapter answers the stand-ins for libibverbs.

/// What becomes of the registrations in a protection domain.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// The stack tells its adapter of any that it caches.
    Announced,
    /// libfabric may cache them, and does not tell of one until it is pinned.
    Imported,
    /// The stack would have cached them and cannot, for this reason. They are cached beneath it.
    Beneath(&'static str),
    /// They may end up in a cache that has no adapter, so their use is checked at libibverbs.
    Watched,
}
