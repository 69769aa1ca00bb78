// SPDX-License-Identifier: BSD-2-Clause

//! How a notice becomes a line, and where that line goes.

use std::{
    io, process,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::UNIX_EPOCH,
};

use rustix::{
    io::{retry_on_intr, write},
    stdio::stderr,
};

use crate::{
    log::{self, Log},
    notices::{Message, Notice},
    origin::{host, job, rank, step},
    settings::Switch,
};

impl Notice {
    /// Writes a line of JSON to the log if there is one, and otherwise a line to standard error.
    pub fn say(self, as_json: bool) {
        // The user must hear of these whatever is logged.
        let is_urgent = matches!(
            self,
            Self::Stopping { .. }
                | Self::InUse(_)
                | Self::StaleKey { .. }
                | Self::Stale(_)
                | Self::Suspect(_)
                | Self::Invalid { .. }
        );
        let message = Message::new(self);
        if !message.log(as_json) || is_urgent || Switch::Stderr.is_on() {
            message.tell_user(as_json);
        }
    }

    /// Writes to this log alone, for `report` to count by. The user has no need of it.
    pub fn record(self, log: &str) {
        let _ = Message::new(self).add_to(log);
    }
}

impl Message {
    fn new(notice: Notice) -> Self {
        let milliseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        Self {
            notice,
            rank: rank(),
            pid: process::id(),
            host: Some(host()),
            job: job(),
            step: step(),
            time: Some(milliseconds as f64 / 1000.0),
        }
    }

    fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    fn add_to(&self, log: &str) -> io::Result<()> {
        Log::parse(log)?.add(&self.json())
    }

    /// Returns whether a log took the message.
    fn log(&self, complain_in_json: bool) -> bool {
        static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
        let Some(setting) = log::setting() else {
            return false;
        };
        let Err(error) = self.add_to(&setting) else {
            return true;
        };
        if !HAS_COMPLAINED.swap(true, Relaxed) {
            let reason = format!("cannot write to the log {setting:?}: {error}");
            Self::new(Notice::Unlogged { reason }).tell_user(complain_in_json);
        }
        false
    }

    fn tell_user(&self, as_json: bool) {
        let line = match (as_json, self.rank) {
            (true, _) => format!("{}\n", self.json()),
            (false, Some(rank)) => format!("ummunotify: rank {rank}: {}\n", self.notice),
            (false, None) => format!("ummunotify: process {}: {}\n", self.pid, self.notice),
        };
        // One write, so that the lines of different ranks do not mix. It takes no lock, which a
        // fork child or a signal handler might wait for in vain.
        let _ = retry_on_intr(|| write(stderr(), line.as_bytes()));
    }
}
