// SPDX-License-Identifier: BSD-2-Clause

//! How a notice becomes a line, and where that line goes.

use std::{
    io::{self, Write},
    process,
};

use serde_json::{Value, json};

use crate::{notices::Notice, origin::rank};

impl Notice<'_> {
    /// Writes a line to standard error.
    pub fn say(&self, as_json: bool) {
        let line = match rank() {
            _ if as_json => format!("{}\n", self.to_json()),
            Some(rank) => format!("ummunotify: rank {rank}: {self}\n"),
            None => format!("ummunotify: process {}: {self}\n", process::id()),
        };
        // One write, so that the lines of different ranks do not mix.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn to_json(&self) -> Value {
        let (kind, facts) = self.facts();
        let mut object = json!({"ummunotify": kind, "rank": rank(), "pid": process::id()});
        for (name, value) in facts.as_object().into_iter().flatten() {
            object[name] = value.clone();
        }
        object
    }
}
