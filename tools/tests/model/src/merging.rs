// SPDX-License-Identifier: GPL-2.0

//! The merge rules, against sets of bytes.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::{
    protocol::event::{Cause, Kind, Report, Span},
    seeded,
    uapi::*,
};

type Change = (Span, Cause);

fn bytes(span: Span) -> BTreeSet<u64> {
    (span.start..span.end).collect()
}

fn span() -> impl Strategy<Value = Span> {
    (0..24u64, 1..16u64).prop_map(|(start, length)| Span {
        start,
        end: start + length,
    })
}

/// A watch, and some changes that overlap it.
fn history() -> impl Strategy<Value = (Span, Vec<Change>)> {
    let cause = prop::sample::select(&[
        Cause::Unmapped,
        Cause::Cleared,
        Cause::Protection,
        Cause::Gone,
        Cause::Device,
        Cause::Other,
    ]);
    (span(), prop::collection::vec((span(), cause), 1..6))
        .prop_map(|(watched, mut changes)| {
            changes.retain(|(span, _)| !bytes(*span).is_disjoint(&bytes(watched)));
            (watched, changes)
        })
        .prop_filter("no change", |(_, changes)| !changes.is_empty())
}

fn merge_all(kind: Kind, watched: Span, changes: &[Change]) -> Report {
    let reports = changes
        .iter()
        .map(|&(span, cause)| Report::new(kind, watched, span, cause));
    reports
        .reduce(|all, later| all.merge(later, kind, watched))
        .unwrap()
}

fn flag(cause: Cause) -> u32 {
    match cause {
        Cause::Unmapped => UMMUNOTIFY_CAUSE_UNMAPPED,
        Cause::Cleared => UMMUNOTIFY_CAUSE_CLEARED,
        Cause::Device => UMMUNOTIFY_CAUSE_DEVICE,
        Cause::Protection => UMMUNOTIFY_CAUSE_PROTECTION,
        Cause::Gone => UMMUNOTIFY_CAUSE_GONE,
        Cause::Other => UMMUNOTIFY_CAUSE_OTHER,
    }
}

fn touched(watched: Span, changes: &[Change]) -> BTreeSet<u64> {
    &changes.iter().flat_map(|(span, _)| bytes(*span)).collect() & &bytes(watched)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn classic_keeps_the_first_hint_or_gives_the_whole_region((watched, changes) in history()) {
        let report = merge_all(Kind::Classic, watched, &changes);
        let first = touched(watched, &changes[..1]);
        let expected = if touched(watched, &changes) == first {
            (first, UMMUNOTIFY_EVENT_FLAG_HINT)
        } else {
            (bytes(watched), 0)
        };
        prop_assert_eq!((bytes(report.hint()), report.flags()), expected);
    }

    #[test]
    fn extended_gives_the_smallest_cover_and_every_cause((watched, changes) in history()) {
        let report = merge_all(Kind::Extended, watched, &changes);
        let all = touched(watched, &changes);
        let causes = changes.iter().fold(0, |causes, (_, cause)| causes | flag(*cause));
        let merged = all != touched(watched, &changes[..1]) || causes != flag(changes[0].1);
        let cover = Span { start: *all.first().unwrap(), end: all.last().unwrap() + 1 };
        let merged_flag = u32::from(merged) * UMMUNOTIFY_EVENT_FLAG_MERGED;
        prop_assert_eq!(report.hint(), cover);
        prop_assert_eq!(report.flags(), UMMUNOTIFY_EVENT_FLAG_HINT | causes | merged_flag);
        prop_assert_eq!(
            report.condemns(watched),
            report.hint() == watched && causes != UMMUNOTIFY_CAUSE_PROTECTION
        );
    }

    #[test]
    fn recording_each_change_twice_changes_nothing((watched, changes) in history()) {
        for kind in [Kind::Classic, Kind::Extended] {
            let once = merge_all(kind, watched, &changes);
            prop_assert_eq!(merge_all(kind, watched, &changes.repeat(2)), once);
        }
    }
}
