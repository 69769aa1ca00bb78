// SPDX-License-Identifier: BSD-2-Clause

//! What each rank has said. A rank may say one thing twice, and may have several stacks.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use serde_json::Value;

/// How a rank fared, from best to worst. A rank counts under the worst that it has said.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum State {
    Unneeded,
    Protected,
    Unaudited,
    Audited,
    Incomplete,
    Uncached,
    Unprotected,
    Stopped,
}

pub type Text = Rc<str>;

#[derive(Clone, Copy, Default)]
pub struct Hits {
    pub all: u64,
    pub stale: u64,
    pub suspect: u64,
}

/// Where something may have moved wrong data.
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Place {
    /// `stale`, `suspect` or `in-use`.
    pub kind: Text,
    pub stack: Text,
    pub site: Text,
}

#[derive(Eq, Hash, PartialEq)]
pub struct Identity {
    pub job: Option<Text>,
    pub host: Option<Text>,
    pid: u64,
    rank: Option<u64>,
}

#[derive(Default)]
pub struct Rank {
    /// Each with its reason, or with the stack that it is about.
    pub states: Vec<(State, Text)>,
    /// An audit's totals, by stack.
    totals: Vec<(Text, Hits)>,
    /// What the single messages add up to, for a rank that died before it gave its totals.
    told: Hits,
}

impl Rank {
    pub fn hits(&self) -> Hits {
        let count = |field: fn(&Hits) -> u64| {
            let totals = self.totals.iter().map(|(_, hits)| field(hits));
            totals.fold(0, u64::saturating_add).max(field(&self.told))
        };
        Hits {
            all: count(|hits| hits.all),
            stale: count(|hits| hits.stale),
            suspect: count(|hits| hits.suspect),
        }
    }
}

/// No real rank has so many reasons or stacks. The bound keeps a forged log quick to read.
const MOST_OF_A_RANK: usize = 32;

#[derive(Default)]
pub struct Ranks {
    only_job: Option<String>,
    /// A site's millions of ranks share a few names and reasons.
    texts: HashSet<Text>,
    numbers: HashMap<Identity, usize>,
    ranks: Vec<Rank>,
    /// Each with the number of a rank that told of it.
    pub places: HashSet<(Place, usize)>,
}

impl Ranks {
    pub fn of_job(only_job: Option<String>) -> Self {
        Self {
            only_job,
            ..Self::default()
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Identity, &Rank)> {
        self.numbers
            .iter()
            .map(|(identity, number)| (identity, &self.ranks[*number]))
    }

    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    /// `None` if the message cannot be understood. Those of 0.1.0 have no host and no job, and its
    /// audit names neither a stack nor a call site.
    pub fn take(&mut self, message: &Value) -> Option<()> {
        let (kind, pid) = (message["ummunotify"].as_str()?, message["pid"].as_u64()?);
        let [job, host, stack, reason, site] =
            ["job", "host", "stack", "reason", "site"].map(|name| message[name].as_str());
        if self
            .only_job
            .as_deref()
            .is_some_and(|only| job != Some(only))
        {
            return Some(());
        }
        let (audited_stack, mut totals) = (stack.unwrap_or("libfabric"), None);
        let (state, why) = match kind {
            // The counts of a call site are part of the totals that follow them.
            "overriding" | "unlogged" | "repeated" => return Some(()),
            "unneeded" => (State::Unneeded, String::new()),
            "active" => (State::Protected, stack?.into()),
            "beneath" => (
                State::Protected,
                format!("{} at libibverbs: {}", stack?, reason?),
            ),
            "in-use" => (State::Protected, String::new()),
            "uncached" => (State::Uncached, format!("{}: {}", stack?, reason?)),
            "unprotected" => (State::Unprotected, reason?.into()),
            "stopping" => (State::Stopped, reason?.into()),
            "unaudited" => (State::Unaudited, reason?.into()),
            "incomplete" => (State::Incomplete, reason?.into()),
            "stale" | "suspect" => (State::Audited, audited_stack.into()),
            "audited" => {
                let [all, stale, suspect] =
                    ["hits", "stale", "suspect"].map(|it| message[it].as_u64());
                totals = Some(Hits {
                    all: all?,
                    stale: stale?,
                    suspect: suspect?,
                });
                (State::Audited, audited_stack.into())
            }
            _ => return None,
        };
        let identity = Identity {
            job: job.map(|job| self.text(job)),
            host: host.map(|host| self.text(host)),
            pid,
            rank: message["rank"].as_u64(),
        };
        let number = *self.numbers.entry(identity).or_insert(self.ranks.len());
        if number == self.ranks.len() {
            self.ranks.push(Rank::default());
        }
        if matches!(kind, "stale" | "suspect" | "in-use") {
            let [kind, stack, site] =
                [Some(kind), stack, site].map(|it| self.text(it.unwrap_or("")));
            self.places.insert((Place { kind, stack, site }, number));
        }
        let why = self.text(&why);
        self.ranks[number].note(kind, state, why, totals)
    }
}

impl Rank {
    fn note(&mut self, kind: &str, state: State, why: Text, totals: Option<Hits>) -> Option<()> {
        // That message does not say how the rank was served.
        if kind == "in-use" {
            return Some(());
        }
        let said = (state, why.clone());
        if !self.states.contains(&said) {
            (self.states.len() < MOST_OF_A_RANK).then(|| self.states.push(said))?;
        }
        if let Some(totals) = totals {
            self.totals.retain(|(stack, _)| *stack != why);
            self.totals.push((why, totals));
        }
        self.told.stale += u64::from(kind == "stale");
        self.told.suspect += u64::from(kind == "suspect");
        self.told.all = self.told.stale + self.told.suspect;
        Some(())
    }
}
