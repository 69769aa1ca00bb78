// SPDX-License-Identifier: BSD-2-Clause

//! The sums over all ranks, as a table and as JSON.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    io::{self, Write},
};

use serde_json::{Value, json};

use super::{
    files::Unread,
    ranks::{Hits, Identity, Place, Ranks, State, Text},
    reader::Skipped,
};

/// The table always shows the first three.
const STATES: [(State, &str); 12] = [
    (State::Protected, "protected"),
    (State::Uncached, "uncached"),
    (State::Unprotected, "unprotected"),
    (State::Stopped, "stopped"),
    (State::Unneeded, "unneeded"),
    (State::Watched, "watched"),
    (State::Audited, "audited"),
    (State::Incomplete, "incomplete"),
    (State::Unaudited, "unaudited"),
    (State::Unfinished, "unfinished"),
    (State::OptedOut, "opted-out"),
    (State::Unseen, "unseen"),
];

/// The table lists only so many reasons, places or jobs.
const LONGEST_LIST: usize = 20;

#[derive(Default)]
pub struct Summary<'a> {
    ranks: usize,
    jobs: usize,
    hosts: usize,
    states: BTreeMap<State, (u64, BTreeMap<Text, u64>)>,
    /// Whichever state they count under.
    unfinished: u64,
    hits: Hits,
    places: BTreeMap<Place, u64>,
    stale_by_job: BTreeMap<Text, u64>,
    skipped: Skipped,
    unread: &'a [Unread],
    /// The job that was asked for, and how many messages were of others.
    filter: Option<(&'a str, u64)>,
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

fn largest_first<K>(counts: &BTreeMap<K, u64>) -> Vec<(&K, u64)> {
    let mut list: Vec<_> = counts.iter().map(|(key, count)| (key, *count)).collect();
    list.sort_by_key(|(_, count)| Reverse(*count));
    list
}

/// Any user can write to a site's log, escape sequences and all.
fn print_list<K>(
    output: &mut impl Write,
    counts: &BTreeMap<K, u64>,
    describe: impl Fn(&K) -> String,
) -> io::Result<()> {
    for (key, count) in largest_first(counts).into_iter().take(LONGEST_LIST) {
        let text = describe(key).replace(char::is_control, "\u{fffd}");
        writeln!(output, "{count:16}  {text}")?;
    }
    match counts.len().saturating_sub(LONGEST_LIST) {
        0 => Ok(()),
        more => writeln!(output, "{:16}  and {more} more, which --json lists", ""),
    }
}

impl<'a> Summary<'a> {
    pub fn of(ranks: &'a Ranks, skipped: Skipped, unread: &'a [Unread]) -> Self {
        let only_job = ranks.only_job.as_deref();
        let mut summary = Self {
            skipped,
            unread,
            filter: only_job.map(|job| (job, ranks.of_other_jobs)),
            ..Self::default()
        };
        let (mut jobs, mut hosts) = (HashSet::new(), HashSet::new());
        let mut see = |identity: &'a Identity| {
            jobs.extend(&identity.job);
            hosts.extend(&identity.host);
        };
        for (identity, state) in ranks.tasks_without_ranks() {
            see(identity);
            summary.ranks += 1;
            summary.count_by_job(*state, identity);
        }
        for (identity, rank) in ranks.iter() {
            see(identity);
            summary.ranks += 1;
            summary.unfinished += u64::from(rank.is_unfinished());
            let worst = rank.states.iter().map(|(state, _)| *state).max();
            if rank.is_unfinished() && worst < Some(State::Unfinished) {
                summary.count_by_job(State::Unfinished, identity);
            } else if let Some(worst) = worst {
                let said = rank.states.iter().filter(|it| it.0 == worst);
                summary.count(worst, said.map(|it| it.1.clone()));
            }
            let hits = rank.hits();
            add(&mut summary.hits.all, hits.all);
            add(&mut summary.hits.stale, hits.stale);
            add(&mut summary.hits.suspect, hits.suspect);
            if let Some(job) = identity.job.clone().filter(|_| hits.stale > 0) {
                add(summary.stale_by_job.entry(job).or_default(), hits.stale);
            }
        }
        for (place, _) in &ranks.places {
            *summary.places.entry(place.clone()).or_default() += 1;
        }
        Self {
            jobs: HashSet::<&Text>::len(&jobs),
            hosts: HashSet::<&Text>::len(&hosts),
            ..summary
        }
    }

    fn count(&mut self, state: State, reasons: impl Iterator<Item = Text>) {
        let (count, by_reason) = self.states.entry(state).or_default();
        *count += 1;
        for reason in reasons.filter(|reason| !reason.is_empty()) {
            *by_reason.entry(reason).or_default() += 1;
        }
    }

    /// For the states in which a rank has given no reason.
    fn count_by_job(&mut self, state: State, identity: &Identity) {
        let job = identity.job.iter().map(|job| format!("job {job}").into());
        self.count(state, job);
    }

    pub fn ranks_in(&self, state: State) -> u64 {
        self.states.get(&state).map_or(0, |(count, _)| *count)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.hits.stale > 0 || self.hits.suspect > 0 || !self.places.is_empty()
    }

    /// Sums of nothing must not pass for good news.
    pub fn why_empty(&self) -> Option<String> {
        match self.filter {
            _ if self.ranks > 0 => None,
            Some((job, others @ 1..)) => Some(format!(
                "No rank of job {job:?} was found. {others} messages are of other jobs, or of none."
            )),
            _ => {
                Some("No message was found. They are UTF-8, and come from --json or --log.".into())
            }
        }
    }

    pub fn print(&self, output: &mut impl Write) -> io::Result<()> {
        let Self {
            ranks,
            jobs,
            hosts,
            hits,
            ..
        } = self;
        writeln!(output, "Ranks: {ranks}, jobs: {jobs}, hosts: {hosts}")?;
        for (index, (state, name)) in STATES.into_iter().enumerate() {
            if index < 3 || self.ranks_in(state) > 0 {
                writeln!(output, "{:8}  {name}", self.ranks_in(state))?;
            }
            if let Some((_, reasons)) = self.states.get(&state) {
                print_list(output, reasons, Text::to_string)?;
            }
        }
        let others = self.unfinished - self.ranks_in(State::Unfinished);
        if others > 0 {
            writeln!(
                output,
                "Ranks in other rows that are unfinished too: {others}"
            )?;
        }
        // A count of no stale hits would pass for good news.
        if self.ranks_in(State::Audited) > 0 || hits.all > 0 {
            let Hits {
                all,
                stale,
                suspect,
            } = hits;
            writeln!(
                output,
                "Audited cache hits: {all}, stale: {stale}, suspect: {suspect}"
            )?;
            print_list(output, &self.stale_by_job, |job| {
                format!("stale in job {job}")
            })?;
        }
        if !self.places.is_empty() {
            writeln!(output, "Ranks that may have moved wrong data, by place:")?;
            print_list(output, &self.places, |Place { kind, stack, site }| {
                let parts = [kind, stack, site]
                    .into_iter()
                    .filter(|part| !part.is_empty());
                parts.map(|part| &**part).collect::<Vec<_>>().join(", ")
            })?;
        }
        self.print_skipped(output)
    }

    fn print_skipped(&self, output: &mut impl Write) -> io::Result<()> {
        let Skipped {
            foreign,
            sentences,
            unreadable,
        } = self.skipped;
        if foreign + unreadable > 0 {
            writeln!(
                output,
                "Skipped: {foreign} other lines, {unreadable} unreadable messages"
            )?;
        }
        if sentences > 0 {
            writeln!(
                output,
                "{sentences} of those lines are our messages as text; use --json or --log."
            )?;
        }
        if let Some(reason) = self.why_empty() {
            writeln!(output, "{reason}")?;
        }
        if !self.unread.is_empty() {
            let count = self.unread.len();
            writeln!(output, "These sums are incomplete. Files not read: {count}")?;
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let by_name = |counts| -> Value {
            largest_first::<Text>(counts)
                .into_iter()
                .map(|(name, count)| (&**name, count))
                .collect()
        };
        let states = STATES.into_iter().map(|(state, name)| {
            let reasons = self
                .states
                .get(&state)
                .map_or(json!({}), |(_, reasons)| by_name(reasons));
            (
                name,
                json!({"ranks": self.ranks_in(state), "reasons": reasons}),
            )
        });
        let known = |text: &Text| Some(text.to_string()).filter(|text| !text.is_empty());
        let places = largest_first(&self.places)
            .into_iter()
            .map(|(place, ranks)| {
                let (stack, site) = (known(&place.stack), known(&place.site));
                json!({"kind": *place.kind, "stack": stack, "site": site, "ranks": ranks})
            });
        let unread = self.unread.iter();
        let unread =
            unread.map(|it| json!({"path": it.path.to_string_lossy(), "reason": it.reason}));
        json!({
            "ranks": self.ranks,
            "jobs": self.jobs,
            "hosts": self.hosts,
            "states": states.collect::<Value>(),
            "unfinished": self.unfinished,
            "hits": self.hits.all,
            "stale": self.hits.stale,
            "suspect": self.hits.suspect,
            "stale_by_job": by_name(&self.stale_by_job),
            "places": places.collect::<Value>(),
            "skipped_lines": self.skipped.foreign,
            "unreadable_messages": self.skipped.unreadable,
            "unread_files": unread.collect::<Value>(),
        })
    }
}
