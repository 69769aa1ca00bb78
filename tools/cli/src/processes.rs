// SPDX-License-Identifier: BSD-2-Clause

//! Which of the node's processes hold RDMA registrations, and whether ummunotify is in them.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
};

/// What a process with registrations uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Using {
    Adapters,
    /// It has no adapters, but has the device open, as libummunotify does.
    Library,
    Nothing,
    /// It has pinned memory, perhaps not for RDMA, and only root or its owner can see more.
    Unknown,
}

pub struct Holder {
    pub pid: u32,
    pub using: Using,
}

/// The entries of a folder whose names are numbers, in order.
pub fn numbers_in(folder: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut numbers: Vec<_> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub fn command_of(pid: u32) -> Option<String> {
    let command = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(&command).trim_end().into())
}

/// The kernel counts a registration's pages here, and shows the count to every user.
fn has_pinned_memory(pid: u32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    String::from_utf8_lossy(&status)
        .lines()
        .filter_map(|line| line.strip_prefix("VmPin:"))
        .any(|amount| amount.trim() != "0 kB")
}

fn has_adapters(pid: u32) -> io::Result<bool> {
    for line in BufReader::new(File::open(format!("/proc/{pid}/maps"))?).split(b'\n') {
        if String::from_utf8_lossy(&line?).contains(crate::settings::FILE_NAME) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` if it has pinned its memory for something else than RDMA.
fn examine(pid: u32) -> io::Result<Option<Using>> {
    let (mut has_a_card, mut has_our_device) = (false, false);
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        match fs::read_link(entry?.path()) {
            Ok(file) => {
                has_a_card |= file.starts_with("/dev/infiniband");
                has_our_device |= file == Path::new("/dev/ummunotify");
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(if !has_a_card {
        None
    } else if has_adapters(pid)? {
        Some(Using::Adapters)
    } else if has_our_device {
        Some(Using::Library)
    } else {
        Some(Using::Nothing)
    })
}

/// `None` too for a process that has ended meanwhile.
pub fn holder(pid: u32) -> Option<Holder> {
    if !has_pinned_memory(pid) {
        return None;
    }
    let using = match examine(pid) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Using::Unknown,
        result => result.ok()??,
    };
    Some(Holder { pid, using })
}

pub fn holders() -> io::Result<Vec<Holder>> {
    Ok(numbers_in("/proc")?
        .into_iter()
        .filter_map(holder)
        .collect())
}
