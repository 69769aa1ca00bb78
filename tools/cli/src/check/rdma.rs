// SPDX-License-Identifier: BSD-2-Clause

//! Whether the caller has an RDMA device to use.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

use super::finding::Finding;

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn attribute(folder: &Path, name: &str) -> String {
    let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
    text.trim_end().to_owned()
}

/// Why a job could not use the device.
fn fault(device: &Path, name: &str) -> Option<String> {
    let is_active = |port: &PathBuf| attribute(port, "state").ends_with("ACTIVE");
    if !entries(device.join("ports")).iter().any(is_active) {
        return Some("has no active port; see `rdma link`".into());
    }
    let verbs = entries("/sys/class/infiniband_verbs");
    let Some(verbs) = verbs.iter().find(|verbs| attribute(verbs, "ibdev") == name) else {
        return Some("has no verbs device; run `modprobe ib_uverbs` as root".into());
    };
    let node = Path::new("/dev/infiniband").join(verbs.file_name()?);
    let error = access(&node, Access::READ_OK | Access::WRITE_OK).err()?;
    Some(format!(
        "needs {}: {error}; give it mode 0666, and pass it into any container",
        node.display()
    ))
}

/// One usable device will do, since network cards often have a port to spare.
pub(super) fn devices() -> Finding {
    let (mut usable, mut faults) = (Vec::new(), Vec::new());
    for device in entries("/sys/class/infiniband") {
        let name = device.file_name().unwrap_or_default().to_string_lossy();
        match fault(&device, &name) {
            None => usable.push(name.into_owned()),
            Some(fault) => faults.push(format!("{name} {fault}")),
        }
    }
    if !usable.is_empty() {
        Finding::Ok(usable.join(", "))
    } else if !faults.is_empty() {
        Finding::Failed(faults.join(". "))
    } else {
        Finding::Failed(
            "no device; load the network card's driver, or add soft-RoCE with `rdma link add`"
                .into(),
        )
    }
}
