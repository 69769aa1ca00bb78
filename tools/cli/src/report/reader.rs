// SPDX-License-Identifier: BSD-2-Clause

//! Finds our messages among whatever else a log or a job's output holds.

use std::io::{self, BufRead, Read};

use serde_json::Deserializer;
use ummunotify_job::{delivery::JSON_START, notices::Message};

use super::ranks::Ranks;

/// Only so many bytes of a line are looked at. No message comes near it.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Clone, Copy, Default)]
pub struct Skipped {
    /// Lines that hold no message in JSON.
    pub foreign: u64,
    /// Those of them that are our messages as sentences.
    pub sentences: u64,
    /// Messages that are cut short, or that this version does not know.
    pub unreadable: u64,
}

pub struct Reader {
    pub ranks: Ranks,
    pub skipped: Skipped,
}

impl Reader {
    pub fn new(ranks: Ranks) -> Self {
        let skipped = Skipped::default();
        Self { ranks, skipped }
    }

    pub fn read(&mut self, mut input: impl BufRead) -> io::Result<()> {
        let mut line = Vec::new();
        while input
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)?
            > 0
        {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            self.take_line(&String::from_utf8_lossy(&line));
            line.clear();
        }
        Ok(())
    }

    /// Syslog and launchers put labels before a message. A job's own output may lie on either side
    /// of it, and a message that was cut short runs into the next.
    fn take_line(&mut self, line: &str) {
        let starts: Vec<_> = line
            .match_indices(JSON_START)
            .map(|(start, _)| start)
            .collect();
        if starts.is_empty() && !line.trim().is_empty() {
            self.skipped.foreign += 1;
            self.skipped.sentences += u64::from(line.contains("ummunotify: rank "));
        }
        let ends = starts.iter().copied().skip(1).chain([line.len()]);
        for (start, end) in starts.iter().zip(ends) {
            let message = Deserializer::from_str(&line[*start..end])
                .into_iter::<Message>()
                .next();
            let taken = message.and_then(|message| self.ranks.take(message.ok()?));
            self.skipped.unreadable += u64::from(taken.is_none());
        }
    }
}
