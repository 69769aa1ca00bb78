// SPDX-License-Identifier: BSD-2-Clause

//! The places, other than standard error, that messages can go to.
//!
//! Messages are few, so each one opens the log anew. The job then never holds a descriptor of ours
//! that it might close or reuse, and a log can be rotated at any time.

use std::{
    env,
    fs::OpenOptions,
    io::{self, Write},
    os::unix::{fs::OpenOptionsExt, net::UnixDatagram},
    process,
    time::Duration,
};

use crate::{origin, settings::LOG};

/// The log that this process's environment names.
pub fn setting() -> Option<String> {
    env::var(LOG).ok().filter(|setting| !setting.is_empty())
}

/// Where `--log` sends messages.
pub enum Log {
    /// The node's syslog daemon or journal.
    Syslog,
    /// The file at this path.
    File(String),
}

impl Log {
    /// Takes `syslog`, or a path in which `%h` is the host, `%j` the job and `%%` a percent sign.
    pub fn parse(setting: &str) -> io::Result<Self> {
        if setting == "syslog" {
            return Ok(Self::Syslog);
        }
        let (mut path, mut characters) = (String::new(), setting.chars());
        while let Some(character) = characters.next() {
            if character != '%' {
                path.push(character);
                continue;
            }
            let name = match characters.next() {
                Some('h') => origin::host(),
                Some('j') => origin::job().unwrap_or_else(|| "none".into()),
                Some('%') => "%".into(),
                _ => return Err(io::Error::other("only h, j or % may follow a %")),
            };
            path += &name.replace('/', "_");
        }
        Ok(Self::File(path))
    }

    /// Adds a line in one write, so that it cannot mix with those of this node's other ranks.
    pub(crate) fn add(&self, line: &str) -> io::Result<()> {
        match self {
            Self::Syslog => send_to_syslog(line),
            Self::File(path) => append(path, &format!("{line}\n")),
        }
    }
}

fn append(path: &str, text: &str) -> io::Result<()> {
    // Messages hold addresses, which other users must not see. A FIFO must not stall the rank.
    let mut file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    if file.write(text.as_bytes())? < text.len() {
        return Err(io::Error::other("only a part of the message fitted"));
    }
    Ok(())
}

/// `syslog(3)` would use the program's own name and connection, and cannot say that it failed.
fn send_to_syslog(line: &str) -> io::Result<()> {
    const PRIORITY: i32 = libc::LOG_USER | libc::LOG_NOTICE;
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(Duration::from_secs(2)))?;
    let message = format!("<{PRIORITY}>ummunotify[{}]: {line}", process::id());
    socket.send_to(message.as_bytes(), "/dev/log").map(drop)
}
