// SPDX-License-Identifier: BSD-2-Clause

//! What each rank has said. A rank may say one thing twice, and may have several stacks.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use ummunotify_job::notices::{Hit, IN_USE, Message, Notice, STALE_KEY};

/// How a rank fared, from best to worst. A rank counts under the worst that it has said.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum State {
    Unseen,
    OptedOut,
    Unneeded,
    Watched,
    Protected,
    Unaudited,
    Audited,
    Unfinished,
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
    /// `stale`, `suspect`, `stale-key` or `in-use`.
    pub kind: Text,
    pub stack: Text,
    pub site: Text,
}

#[derive(Eq, Hash, PartialEq)]
pub struct Identity {
    pub job: Option<Text>,
    pub host: Option<Text>,
    pub step: Option<u32>,
    pid: u32,
    rank: Option<u32>,
}

#[derive(Default)]
pub struct Rank {
    /// Each with its reason, or with the stack that it is about.
    pub states: Vec<(State, Text)>,
    /// An audit's totals, by stack.
    totals: Vec<(Text, Hits)>,
    /// What the single messages add up to, for a rank that died before it gave its totals.
    told: Hits,
    has_started: bool,
    has_finished: bool,
    has_a_place: bool,
}

impl Rank {
    pub fn is_unfinished(&self) -> bool {
        self.has_started && !self.has_finished
    }

    /// A tool such as `ucx_info` starts a stack, and ends with nothing to tell.
    fn counts(&self) -> bool {
        !self.states.is_empty() || self.has_a_place || self.is_unfinished()
    }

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
    pub only_job: Option<String>,
    /// How many messages were left out for being of another job, or of none.
    pub of_other_jobs: u64,
    /// A site's millions of ranks share a few names and reasons.
    texts: HashSet<Text>,
    numbers: HashMap<Identity, usize>,
    ranks: Vec<Rank>,
    /// Each with the number of a rank that told of it.
    pub places: HashSet<(Place, usize)>,
    /// What the prolog or `off` has said in a task's place: `Unseen` or `OptedOut`.
    tasks: HashSet<(Identity, State)>,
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
            .filter(|(_, rank)| rank.counts())
    }

    /// The tasks that opted out, and those of a step that left no other message on their node.
    ///
    /// A launcher's daemon is a task that stands for the ranks that it starts, so the numbers of
    /// tasks and ranks cannot be matched. A batch script is a task too, which has no step. It
    /// counts only if its job has nothing else to show.
    pub fn tasks_without_ranks(&self) -> impl Iterator<Item = &(Identity, State)> {
        let opted_out = self.tasks.iter().filter(|it| it.1 == State::OptedOut);
        let heard = self.iter().map(|it| it.0).chain(opted_out.map(|it| &it.0));
        let heard: HashSet<_> = heard.map(|it| (&it.job, &it.host, it.step)).collect();
        let heard_jobs: HashSet<_> = heard.iter().map(|it| it.0).collect();
        let in_steps = self.tasks.iter().filter(|it| it.0.step.is_some());
        let in_steps: HashSet<_> = in_steps.map(|(it, state)| (&it.job, *state)).collect();
        self.tasks.iter().filter(move |(task, state)| {
            let is_covered = match (task.step, state) {
                (Some(_), State::OptedOut) => false,
                (Some(_), _) => heard.contains(&(&task.job, &task.host, task.step)),
                (None, State::OptedOut) => in_steps.contains(&(&task.job, *state)),
                (None, _) => {
                    heard_jobs.contains(&task.job) || in_steps.contains(&(&task.job, *state))
                }
            };
            !is_covered
        })
    }

    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    /// `None` if the rank has said more than any real one does.
    pub fn take(&mut self, message: Message) -> Option<()> {
        if self.only_job.is_some() && message.job != self.only_job {
            self.of_other_jobs += 1;
            return Some(());
        }
        let (state, place) = (state_of(&message.notice), place_of(&message.notice));
        let mut identity = Identity {
            job: message.job.map(|job| self.text(&job)),
            host: message.host.map(|host| self.text(&host)),
            step: message.step,
            pid: message.pid,
            rank: message.rank,
        };
        if let Some((state @ (State::Unseen | State::OptedOut), _)) = state {
            // The prolog and `off` are different processes, and may speak for the same task.
            if identity.job.is_some() {
                identity.pid = 0;
            }
            self.tasks.insert((identity, state));
            return Some(());
        }
        let number = *self.numbers.entry(identity).or_insert(self.ranks.len());
        if number == self.ranks.len() {
            self.ranks.push(Rank::default());
        }
        let rank = &mut self.ranks[number];
        rank.has_started |= matches!(message.notice, Notice::Started);
        rank.has_finished |= matches!(message.notice, Notice::Finished | Notice::Stopping { .. });
        rank.has_a_place |= place.is_some();
        if let Some(place) = place {
            let [kind, stack, site] = place.map(|text| self.text(text));
            self.places.insert((Place { kind, stack, site }, number));
        }
        let Some((state, why)) = state else {
            return Some(());
        };
        let why = self.text(&why);
        self.ranks[number].note(&message.notice, state, why)
    }
}

/// How a notice says that its rank was served, with the reason or the stack.
fn state_of(notice: &Notice) -> Option<(State, String)> {
    Some(match notice {
        // The counts of a call site are part of the totals that follow them.
        Notice::Overriding { .. }
        | Notice::Invalid { .. }
        | Notice::Unlogged { .. }
        | Notice::Repeated { .. }
        | Notice::Started
        | Notice::Finished
        | Notice::InUse(_) => return None,
        Notice::Launched => (State::Unseen, String::new()),
        Notice::OptedOut => (State::OptedOut, String::new()),
        Notice::Unneeded => (State::Unneeded, String::new()),
        Notice::Active { stack, .. } => (State::Protected, stack.clone()),
        Notice::Delegated { stack, monitor } => (State::Protected, format!("{stack} by {monitor}")),
        Notice::Watched { stale: 0, .. } => (State::Watched, String::new()),
        Notice::Watched { .. } | Notice::StaleKey { .. } => (State::Unprotected, STALE_KEY.into()),
        Notice::Beneath { stack, reason, .. } => {
            (State::Protected, format!("{stack} at libibverbs: {reason}"))
        }
        Notice::Uncached { stack, reason } => (State::Uncached, format!("{stack}: {reason}")),
        Notice::Unprotected { reason } => (State::Unprotected, reason.clone()),
        Notice::Stopping { reason } => (State::Stopped, reason.clone()),
        Notice::Unaudited { reason } => (State::Unaudited, reason.clone()),
        Notice::Incomplete { reason } => (State::Incomplete, reason.clone()),
        Notice::Stale(Hit { stack, .. })
        | Notice::Suspect(Hit { stack, .. })
        | Notice::Audited { stack, .. } => (State::Audited, stack.clone()),
    })
}

/// The fields of a [`Place`].
fn place_of(notice: &Notice) -> Option<[&str; 3]> {
    match notice {
        Notice::Stale(hit) => Some(["stale", &hit.stack, &hit.site]),
        Notice::Suspect(hit) => Some(["suspect", &hit.stack, &hit.site]),
        Notice::StaleKey { site, .. } => Some(["stale-key", "", site]),
        Notice::Stopping { reason } if reason.starts_with(STALE_KEY) => Some(["stale-key", "", ""]),
        Notice::InUse(_) => Some(["in-use", "", ""]),
        Notice::Stopping { reason } if reason.starts_with(IN_USE) => Some(["in-use", "", ""]),
        _ => None,
    }
}

impl Rank {
    fn note(&mut self, notice: &Notice, state: State, why: Text) -> Option<()> {
        let said = (state, why.clone());
        if !self.states.contains(&said) {
            if self.states.len() == MOST_OF_A_RANK {
                return None;
            }
            self.states.push(said);
        }
        match *notice {
            Notice::Audited {
                hits: all,
                stale,
                suspect,
                ..
            } => {
                self.totals.retain(|(stack, _)| *stack != why);
                let totals = Hits {
                    all,
                    stale,
                    suspect,
                };
                self.totals.push((why, totals));
            }
            Notice::Stale(_) => self.told.stale += 1,
            Notice::Suspect(_) => self.told.suspect += 1,
            _ => {}
        }
        self.told.all = self.told.stale + self.told.suspect;
        Some(())
    }
}
