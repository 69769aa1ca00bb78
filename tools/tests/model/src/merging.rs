// SPDX-License-Identifier: GPL-2.0

//! The merge rules, against sets of bytes.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    protocol::event::{Cause, Kind, Report, Span},
    uapi::*,
};

type Hit = (Span, Cause);

fn bytes(span: Span) -> BTreeSet<u64> {
    (span.start..span.end).collect()
}

fn span() -> impl Strategy<Value = Span> {
    (0..24u64, 1..16u64).prop_map(|(start, length)| Span {
        start,
        end: start + length,
    })
}

/// A watch, and some hits that overlap it.
fn history() -> impl Strategy<Value = (Span, Vec<Hit>)> {
    let cause = prop::sample::select(&[
        Cause::Unmapped,
        Cause::Cleared,
        Cause::Protection,
        Cause::Gone,
    ]);
    (span(), prop::collection::vec((span(), cause), 1..6))
        .prop_map(|(watched, mut hits)| {
            hits.retain(|(hit, _)| !bytes(*hit).is_disjoint(&bytes(watched)));
            (watched, hits)
        })
        .prop_filter("no hit", |(_, hits)| !hits.is_empty())
}

fn merge_all(kind: Kind, watched: Span, hits: &[Hit]) -> Report {
    let reports = hits
        .iter()
        .map(|&(hit, cause)| Report::new(kind, watched, hit, cause));
    reports
        .reduce(|all, later| all.merge(later, kind, watched))
        .unwrap()
}

fn touched(watched: Span, hits: &[Hit]) -> BTreeSet<u64> {
    &hits.iter().flat_map(|(hit, _)| bytes(*hit)).collect() & &bytes(watched)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn classic_keeps_the_first_hint_or_gives_the_whole_region((watched, hits) in history()) {
        let report = merge_all(Kind::Classic, watched, &hits);
        let first = touched(watched, &hits[..1]);
        let expected = if touched(watched, &hits) == first {
            (first, UMMUNOTIFY_EVENT_FLAG_HINT)
        } else {
            (bytes(watched), 0)
        };
        prop_assert_eq!((bytes(report.hint()), report.flags()), expected);
    }

    #[test]
    fn extended_gives_the_smallest_cover_and_every_cause((watched, hits) in history()) {
        let report = merge_all(Kind::Extended, watched, &hits);
        let all = touched(watched, &hits);
        let causes = hits.iter().fold(0, |causes, (_, cause)| causes | *cause as u32);
        let merged = all != touched(watched, &hits[..1]) || causes != hits[0].1 as u32;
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
    fn recording_each_hit_twice_changes_nothing((watched, hits) in history()) {
        for kind in [Kind::Classic, Kind::Extended] {
            let once = merge_all(kind, watched, &hits);
            prop_assert_eq!(merge_all(kind, watched, &hits.repeat(2)), once);
        }
    }
}
