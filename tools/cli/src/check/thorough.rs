// SPDX-License-Identifier: BSD-2-Clause

//! `check --job --thorough`: what a site can report of its own network card.
//!
//! The result is meant to be pasted into a public report. So it holds only what the job labels for
//! it, and the kinds of the ranks' messages, and none of the launcher's output.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use ummunotify_job::notices::{Message, Notice};

use super::job::{Job, Source};

/// The ways of replacing pages are those of the project's own tests.
const SOURCES: [Source; 6] = [
    ("thorough.c", include_str!("../../../demo/thorough.c")),
    ("replace.c", include_str!("../../../tests/lib/replace.c")),
    ("replace.h", include_str!("../../../tests/lib/replace.h")),
    (
        "lib/must.h",
        include_str!("../../../../selftests/lib/must.h"),
    ),
    (
        "lib/proc.h",
        include_str!("../../../../selftests/lib/proc.h"),
    ),
    (
        "lib/operations.h",
        include_str!("../../../../selftests/lib/operations.h"),
    ),
];
const OPTIONS: [&str; 5] = ["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-rdynamic", "-ldl"];
const LABEL: &str = "thorough: ";
const END: &str = "end";

/// Names, each with its different values, in the order in which they were printed.
#[derive(Default)]
struct Facts(Vec<(String, Vec<String>)>);

impl Facts {
    fn add(&mut self, name: &str, value: &str) {
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        match self.0.iter_mut().find(|known| known.0 == name) {
            Some((_, values)) if values.contains(&value) => {}
            Some((_, values)) => values.push(value),
            None => self.0.push((name.into(), vec![value])),
        }
    }

    fn get(&self, name: &str) -> Option<String> {
        let (_, values) = self.0.iter().find(|known| known.0 == name)?;
        Some(values.join(", "))
    }

    fn read(output: &str) -> Result<Self> {
        let mut facts = Self::default();
        // A launcher may put a label before each line.
        for line in output.lines() {
            let fact = line.split_once(LABEL).and_then(|it| it.1.split_once(':'));
            if let Some((name, value)) = fact {
                facts.add(name, value);
            } else if let Some(served) = how_served(line) {
                facts.add("served", &served);
            }
        }
        ensure!(facts.get(END).is_some(), "the job printed no result");
        facts.0.retain(|(name, _)| name != END);
        Ok(facts)
    }
}

/// A reason can hold a path, so it is left out.
fn how_served(line: &str) -> Option<String> {
    let message: Message = serde_json::from_str(&line[line.find('{')?..]).ok()?;
    Some(match message.notice {
        Notice::Active { stack, .. } => format!("{stack} by its adapter"),
        Notice::Beneath { stack, .. } => format!("{stack} at libibverbs"),
        Notice::Delegated { stack, monitor } => format!("{stack} by {monitor}"),
        Notice::Uncached { stack, .. } => format!("{stack} uncached"),
        Notice::Watched { .. } => "keys watched".into(),
        Notice::Unprotected { .. } => "unprotected".into(),
        Notice::Unneeded => "no cache in use".into(),
        _ => return None,
    })
}

fn is_a_result(name: &str) -> bool {
    ["after ", "registrations", "ping-pong ", "served"]
        .iter()
        .any(|start| name.starts_with(start))
}

pub(super) fn check(job: &Job, as_json: bool) -> Result<ExitCode> {
    let [alone, protected] = job.run_both_ways(&SOURCES, &OPTIONS)?;
    let read = |output: Result<String>| Facts::read(&output?);
    let alone = read(alone).context("the job failed alone")?;
    let mut protected = read(protected).context("the job failed under `ummunotify run`")?;
    protected.add("ummunotify", env!("CARGO_PKG_VERSION"));
    let rows = protected
        .0
        .iter()
        .map(|(name, values)| (name, values.join(", ")));
    let (results, node): (Vec<_>, Vec<_>) = rows.partition(|(name, _)| is_a_result(name));
    let is_right = results.iter().all(|(_, value)| value != "WRONG");

    let mut output = io::stdout().lock();
    if as_json {
        let node: Map<_, _> = node
            .into_iter()
            .map(|(name, value)| (name.clone(), value.into()))
            .collect();
        let row =
            |(name, run): (&String, _)| json!({"name": name, "alone": alone.get(name), "run": run});
        let results: Value = results.into_iter().map(row).collect();
        writeln!(
            output,
            "{}",
            json!({"right": is_right, "node": node, "results": results})
        )?;
    } else {
        for (name, value) in node {
            writeln!(output, "{name:26} {value}")?;
        }
        writeln!(output, "\n{:26} {:16} under run", "", "alone")?;
        for (name, run) in results {
            writeln!(
                output,
                "{name:26} {:16} {run}",
                alone.get(name).unwrap_or_default()
            )?;
        }
    }
    Ok(ExitCode::from(u8::from(!is_right)))
}
