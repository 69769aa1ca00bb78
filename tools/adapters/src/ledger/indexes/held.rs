// SPDX-License-Identifier: BSD-2-Clause

//! Which parts of which registrations the windows and mappings hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use rustc_hash::FxHashMap;

use crate::{
    ledger::registration::{Finding, Id},
    process::memory::overlap,
};

/// A window, and where a piece of its memory starts.
pub(crate) type Piece = (u32, usize);

#[derive(Clone)]
pub(crate) struct Hold {
    pub(crate) id: Id,
    pub(crate) range: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Holds {
    pub(crate) windows: BTreeMap<Piece, Hold>,
    pub(crate) windows_by_registration: BTreeSet<(Id, Piece)>,
    /// The pieces that have been reported, and not yet been found unchanged or told of.
    pub(crate) doubted: BTreeSet<Piece>,
    /// By handle, with a count. Some releases of UCX give one handle for all maps of a region.
    pub(crate) mappings: FxHashMap<usize, (Hold, usize)>,
    /// What the job has yet to be told.
    pub(crate) findings: Vec<Finding>,
}

impl Holds {
    pub(crate) fn is_calm(&self) -> bool {
        self.doubted.is_empty()
    }

    pub(crate) fn windows_on(&self, id: Id) -> Vec<Piece> {
        let all = (id, (0, 0))..=(id, (u32::MAX, usize::MAX));
        self.windows_by_registration
            .range(all)
            .map(|it| it.1)
            .collect()
    }

    pub(crate) fn doubt_windows_on(&mut self, id: Id, reported: &Range<usize>) {
        for piece in self.windows_on(id) {
            if !overlap(&self.windows[&piece].range, reported).is_empty() {
                self.doubted.insert(piece);
            }
        }
    }
}
