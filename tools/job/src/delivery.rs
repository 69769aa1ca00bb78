// SPDX-License-Identifier: BSD-2-Clause

//! How a notice becomes a line, and where that line goes.

use std::{
    env,
    io::{self, Write},
    process,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::UNIX_EPOCH,
};

use serde_json::{Value, json};

use crate::{
    log::Log,
    notices::Notice,
    origin::{host, job, rank},
    settings::{LOG, Switch},
};

/// How every line of JSON begins.
pub const JSON_START: &str = r#"{"ummunotify":"#;

/// The user must hear of these whatever is logged: the job is ending, or its data may be wrong.
const URGENT: [&str; 2] = ["stopping", "in-use"];

impl Notice<'_> {
    /// Writes a line of JSON to the log if there is one, and otherwise a line to standard error.
    pub fn say(&self, as_json: bool) {
        let (kind, facts) = self.facts();
        let json = envelop(kind, facts);
        if !log(&json, as_json) || URGENT.contains(&kind) || Switch::Stderr.is_on() {
            tell_user(as_json.then_some(&json), &self.to_string());
        }
    }
}

fn envelop(kind: &str, facts: Value) -> String {
    let milliseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let mut object = json!({
        "ummunotify": kind,
        "rank": rank(),
        "pid": process::id(),
        "host": host(),
        "job": job(),
        "time": milliseconds as f64 / 1000.0,
    });
    for (name, value) in facts.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object.to_string()
}

/// Returns whether a log took the line.
fn log(line: &str, complain_in_json: bool) -> bool {
    static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
    let Some(setting) = env::var(LOG).ok().filter(|setting| !setting.is_empty()) else {
        return false;
    };
    let Err(error) = Log::parse(&setting).and_then(|log| log.add(line)) else {
        return true;
    };
    if !HAS_COMPLAINED.swap(true, Relaxed) {
        let reason = format!("cannot write to the log {setting:?}: {error}");
        let json = envelop("unlogged", json!({"reason": reason}));
        tell_user(complain_in_json.then_some(&json), &reason);
    }
    false
}

fn tell_user(json: Option<&String>, sentence: &str) {
    let line = match (json, rank()) {
        (Some(json), _) => format!("{json}\n"),
        (None, Some(rank)) => format!("ummunotify: rank {rank}: {sentence}\n"),
        (None, None) => format!("ummunotify: process {}: {sentence}\n", process::id()),
    };
    // One write, so that the lines of different ranks do not mix.
    let _ = io::stderr().write_all(line.as_bytes());
}
