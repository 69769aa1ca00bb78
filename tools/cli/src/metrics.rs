// SPDX-License-Identifier: BSD-2-Clause

//! The module's counts since it was loaded, for Prometheus and for people.

use std::io::Write;

use anyhow::Result;
use ummunotify::Monitor;

use crate::module::Build;

/// Numbers that differ in one label.
struct Family {
    name: &'static str,
    help: &'static str,
    label: &'static str,
    /// By the label's value, which is empty if there is no label.
    numbers: Vec<(String, u64)>,
}

fn family(
    name: &'static str,
    help: &'static str,
    label: &'static str,
    numbers: &[(&str, u64)],
) -> Family {
    let numbers = numbers
        .iter()
        .map(|(value, number)| (value.to_string(), *number));
    Family {
        name,
        help,
        label,
        numbers: numbers.collect(),
    }
}

/// A node without the module, or with one too old to count, is something to report, not an error.
fn families() -> Result<Vec<Family>> {
    let loaded = Build::loaded();
    let flag = |name, help, is_so: bool| family(name, help, "", &[("", is_so.into())]);
    let mut families = vec![flag(
        "module_loaded",
        "Whether the module is loaded",
        loaded.is_some(),
    )];
    let Some(loaded) = loaded else {
        return Ok(families);
    };
    let version = [(&*loaded.version, 1)];
    families.push(family(
        "module_info",
        "The loaded module's version",
        "version",
        &version,
    ));
    families.extend(Build::installed().map(|installed| {
        flag(
            "module_outdated",
            "Whether another module is installed",
            installed != loaded,
        )
    }));
    let monitor = Monitor::open()?;
    let limits = monitor.limits()?;
    let limits = [
        ("watches", limits.user_watches),
        ("files", limits.user_monitors),
    ];
    families.push(family(
        "user_limit",
        "What one user may hold",
        "limit",
        &limits,
    ));
    Ok(families)
}

pub fn print_for_prometheus(output: &mut impl Write) -> Result<()> {
    for Family {
        name,
        help,
        label,
        numbers,
    } in families()?
    {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        writeln!(
            output,
            "# HELP ummunotify_{name} {help}.\n# TYPE ummunotify_{name} {kind}"
        )?;
        for (value, number) in numbers {
            let value = value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            match label {
                "" => writeln!(output, "ummunotify_{name} {number}")?,
                _ => writeln!(output, "ummunotify_{name}{{{label}=\"{value}\"}} {number}")?,
            }
        }
    }
    Ok(())
}
