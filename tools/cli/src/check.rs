// SPDX-License-Identifier: BSD-2-Clause

//! `check`: is this node ready?

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::ExitCode,
    ptr::null_mut,
};

use anyhow::{Result, ensure};
use rustix::{
    mm::{self, MapFlags, ProtFlags},
    process::{Resource, getrlimit},
};
use serde_json::json;
use ummunotify::{Causes, Monitor, Repeat};

use crate::{
    launch::find_adapters,
    stacks::{STACKS, Stack},
};

/// Below this, a job's first large buffers will fail to register.
const SMALL_MEMLOCK: u64 = 1 << 30;

enum Finding {
    Ok(String),
    Warning(String),
    Failed(String),
}
use Finding::{Failed, Warning};

impl Finding {
    fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Ok(detail) => ("ok", detail),
            Warning(detail) => ("warning", detail),
            Failed(detail) => ("failed", detail),
        }
    }
}

impl From<Result<String>> for Finding {
    fn from(result: Result<String>) -> Self {
        result.map_or_else(|error| Failed(format!("{error:#}")), Self::Ok)
    }
}

fn is_loaded() -> bool {
    Path::new("/sys/module/ummunotify").exists()
}

fn kernel() -> Finding {
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    if is_loaded() {
        return Finding::Ok(format!("Linux {release}"));
    }
    let paths = [
        format!("/boot/config-{release}"),
        format!("/lib/modules/{release}/config"),
    ];
    let Some(config) = paths.iter().find_map(|path| fs::read_to_string(path).ok()) else {
        return Warning(format!(
            "cannot tell whether Linux {release} has CONFIG_RUST: no {}",
            paths[0]
        ));
    };
    let lacks = |option: &&str| {
        !config
            .lines()
            .any(|line| line.strip_prefix(option) == Some("=y"))
    };
    match ["CONFIG_RUST", "CONFIG_MMU_NOTIFIER"]
        .into_iter()
        .find(lacks)
    {
        Some(option) => Failed(format!(
            "Linux {release} lacks {option}; boot a kernel that has it"
        )),
        None => Finding::Ok(format!("Linux {release}")),
    }
}

fn module() -> Finding {
    if is_loaded() {
        Finding::Ok("loaded".into())
    } else {
        Failed("not loaded; run `modprobe ummunotify` as root".into())
    }
}

fn device() -> Finding {
    let limits = match Monitor::open().and_then(|monitor| monitor.limits()) {
        Ok(limits) => limits,
        Err(error) => return Failed(error.to_string()),
    };
    match fs::metadata("/dev/ummunotify").map(|node| node.permissions().mode() & 0o777) {
        Ok(mode) if mode & 0o006 != 0o006 => Warning(format!(
            "mode {mode:04o} keeps some users out; chmod 0666 /dev/ummunotify"
        )),
        _ => Finding::Ok(format!(
            "{} watches and {} files for each user",
            limits.user_watches, limits.user_monitors
        )),
    }
}

fn memlock() -> Finding {
    match getrlimit(Resource::Memlock).current {
        None => Finding::Ok("unlimited".into()),
        Some(bytes) if bytes >= SMALL_MEMLOCK => Finding::Ok(format!("{} MiB", bytes >> 20)),
        Some(bytes) => Warning(format!(
            "only {} KiB can be pinned; raise memlock in limits.conf, or LimitMEMLOCK in the job's service",
            bytes >> 10
        )),
    }
}

fn rdma() -> Finding {
    let entries = fs::read_dir("/sys/class/infiniband")
        .into_iter()
        .flatten()
        .flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    if names.is_empty() {
        Failed("no device; load the adapter's driver, or add soft-RoCE with `rdma link add`".into())
    } else {
        Finding::Ok(names.join(", "))
    }
}

fn stack(stack: &Stack) -> Finding {
    match stack.version() {
        None => Finding::Ok(format!("not found (no {} on PATH)", stack.tool())),
        Some(version) if stack.supports(&version) => Finding::Ok(format!("{version}, supported")),
        Some(version) => Warning(format!(
            "{version} will run uncached; the adapter supports {}",
            stack.tested
        )),
    }
}

fn live_test() -> Result<String> {
    let (monitor, size) = (Monitor::open()?, rustix::param::page_size());
    // SAFETY: The kernel picks addresses that nothing else uses.
    let page = unsafe { mm::mmap_anonymous(null_mut(), size, ProtFlags::READ, MapFlags::PRIVATE) }?;
    let range = page as usize..page as usize + size;
    let watch = monitor.watch(range.clone(), Repeat::Once)?;
    // SAFETY: The page is ours, and is not used again.
    unsafe { mm::munmap(page, size) }?;
    let mut events = Vec::new();
    ensure!(
        !watch.is_valid(),
        "a watch stayed valid after munmap; reload the module, and report this"
    );
    monitor.drain(&mut events)?;
    ensure!(
        events
            .iter()
            .any(|event| event.hint == range && event.causes == Causes::UNMAPPED),
        "munmap gave the events {events:?}; reload the module, and report this"
    );
    Ok("a watched page was unmapped, and reported".into())
}

pub fn check(json: bool) -> Result<ExitCode> {
    let mut findings = vec![
        ("kernel", kernel()),
        ("module", module()),
        ("device", device()),
        ("memlock", memlock()),
        ("rdma", rdma()),
        ("adapters", find_adapters().into()),
    ];
    findings.extend(STACKS.iter().map(|each| (each.name, stack(each))));
    findings.push(("live test", live_test().into()));
    let ready = !findings
        .iter()
        .any(|(_, finding)| matches!(finding, Failed(_)));

    let rows = findings
        .iter()
        .map(|(name, finding)| (name, finding.parts()));
    let mut output = io::stdout().lock();
    if json {
        let checks: Vec<_> =
            rows.map(|(name, (status, detail))| json!({"name": name, "status": status, "detail": detail})).collect();
        writeln!(output, "{}", json!({"ready": ready, "checks": checks}))?;
    } else {
        for (name, (status, detail)) in rows {
            writeln!(output, "{status:8} {name:10} {detail}")?;
        }
        writeln!(
            output,
            "This node is {}.",
            if ready { "ready" } else { "not ready" }
        )?;
    }
    Ok(ExitCode::from(u8::from(!ready)))
}
