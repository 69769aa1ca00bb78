// SPDX-License-Identifier: BSD-2-Clause

//! Finds our messages among whatever else a log or a job's output holds.
//!
//! A message is a flat object with the key `ummunotify`. Syslog and launchers put labels before it,
//! and the journal puts it into a string. Other tools reorder its keys, or give each its own line.

use std::io::{self, BufRead, Read};

use serde::de::DeserializeOwned;
use serde_json::Deserializer;
use ummunotify_job::notices::Message;

use super::ranks::Ranks;

const KEY: &str = r#""ummunotify""#;
const KEY_IN_A_STRING: &str = r#"\"ummunotify\""#;

/// A longer line is read in pieces. No message comes near it.
const LONGEST_PIECE: usize = 1 << 20;

/// How many braces a message may have in its strings before the key, and how many strings it may
/// lie within. The bounds keep the time linear.
const MOST_BRACES: usize = 8;
const MOST_STRINGS: usize = 3;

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
    /// The lines so far of an object that has a line for each key.
    object: String,
}

fn first_value<T: DeserializeOwned>(text: &str) -> Option<T> {
    Deserializer::from_str(text).into_iter().next()?.ok()
}

/// Where the last string in this text of JSON opens.
fn last_quote(text: &str) -> Option<usize> {
    let mut quotes = text.rmatch_indices('"').map(|(at, _)| at);
    quotes.find(|at| !text[..*at].ends_with('\\'))
}

impl Reader {
    pub fn new(ranks: Ranks) -> Self {
        Self {
            ranks,
            skipped: Skipped::default(),
            object: String::new(),
        }
    }

    /// What comes before an error is counted.
    pub fn read(&mut self, mut input: impl BufRead) -> io::Result<()> {
        let mut line = Vec::new();
        loop {
            let mut piece = input.by_ref().take(LONGEST_PIECE as u64);
            let result = piece.read_until(b'\n', &mut line);
            if line.len() >= LONGEST_PIECE && !line.ends_with(b"\n") && result.is_ok() {
                // An object that is open here waits for its end.
                let middle = line.len() / 2;
                let open = line[middle..].iter().rposition(|byte| *byte == b'{');
                let open = open.map(|at| middle + at);
                let quote = open.and_then(|at| line[..at].ends_with(b"\"").then(|| at - 1));
                let rest = line.split_off(quote.or(open).unwrap_or(line.len() - 1));
                self.take_messages(&String::from_utf8_lossy(&line), 0);
                line = rest;
                continue;
            }
            self.take_line(String::from_utf8_lossy(&line).trim());
            line.clear();
            if !matches!(result, Ok(1..)) {
                self.end_object();
                return result.map(drop);
            }
        }
    }

    fn take_line(&mut self, line: &str) {
        let is_open = !self.object.is_empty() && self.object.len() < LONGEST_PIECE;
        if line.ends_with('{') {
            self.end_object();
            self.object.push_str(line);
        } else if is_open && line.starts_with(['"', '}']) {
            self.object.push_str(line);
            if line.starts_with('}') {
                self.end_object();
            }
        } else {
            self.end_object();
            self.take_record(line);
        }
    }

    fn end_object(&mut self) {
        let object = std::mem::take(&mut self.object);
        self.take_record(&object);
    }

    fn take_record(&mut self, text: &str) {
        if text.is_empty() || self.take_messages(text, 0) {
            return;
        }
        // Without --all, the journal gives null for a long message. A table doubles its quotes.
        let is_from_the_journal = text.contains(r#""SYSLOG_IDENTIFIER""#) && text.contains(KEY);
        if is_from_the_journal || text.contains(r#"""ummunotify"":"#) {
            self.skipped.unreadable += 1;
        } else {
            self.skipped.foreign += 1;
            self.skipped.sentences += u64::from(text.contains("ummunotify: rank "));
        }
    }

    /// Returns whether there were any. A job's own output may lie on either side of a message, and
    /// one that was cut short runs into the next.
    fn take_messages(&mut self, text: &str, depth: usize) -> bool {
        let is_a_key = |at: &usize| {
            let value = text[at + KEY.len()..].trim_start().strip_prefix(':');
            value.is_some_and(|value| !value.trim_start().starts_with(['{', '[']))
        };
        let keys = text.match_indices(KEY).map(|(at, _)| at);
        let mut keys = keys.filter(is_a_key).peekable();
        if keys.peek().is_none() {
            return depth < MOST_STRINGS && self.take_strings(text, depth);
        }
        let mut previous = 0;
        while let Some(key) = keys.next() {
            let end = keys.peek().copied().unwrap_or(text.len());
            let message = text[previous..key]
                .rmatch_indices('{')
                .take(MOST_BRACES)
                .find_map(|(at, _)| first_value::<Message>(&text[previous + at..end]));
            let taken = message.and_then(|message| self.ranks.take(message));
            self.skipped.unreadable += u64::from(taken.is_none());
            previous = key;
        }
        true
    }

    /// The same for messages that lie in strings of JSON.
    fn take_strings(&mut self, mut text: &str, depth: usize) -> bool {
        let mut has_found = false;
        while let Some(key) = text.find(KEY_IN_A_STRING) {
            let start = last_quote(&text[..key]).unwrap_or(key);
            let mut strings = Deserializer::from_str(&text[start..]).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else {
                self.skipped.unreadable += text.matches(KEY_IN_A_STRING).count() as u64;
                return true;
            };
            has_found |= self.take_messages(&string, depth + 1);
            text = &text[start + strings.byte_offset()..];
        }
        has_found
    }
}
