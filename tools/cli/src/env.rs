// SPDX-License-Identifier: BSD-2-Clause

//! `env`: the settings, for those who start a job by other means.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    arguments::{Format, JobOptions},
    settings::{find_adapters, preload, settings},
};

pub fn print(options: JobOptions, format: Format, json: bool) -> Result<ExitCode> {
    let (adapters, settings) = (find_adapters()?, settings(options));
    let whole_preload = preload(&adapters).to_string_lossy().into_owned();
    let all = || {
        settings
            .iter()
            .copied()
            .chain([("LD_PRELOAD", &*whole_preload)])
    };
    let mut output = io::stdout().lock();
    match format {
        _ if json => writeln!(output, "{}", all().collect::<serde_json::Value>())?,
        Format::Sh => {
            for (name, value) in &settings {
                writeln!(output, "export {name}='{value}'")?;
            }
            let quoted = adapters.replace('\'', r"'\''");
            writeln!(
                output,
                "export LD_PRELOAD=\"${{LD_PRELOAD:+$LD_PRELOAD:}}\"'{quoted}'"
            )?;
        }
        Format::Modulefile => {
            for (name, value) in &settings {
                writeln!(output, "setenv {name} {{{value}}}")?;
            }
            let escape = |c: char| {
                (!c.is_alphanumeric() && !"/._-".contains(c))
                    .then_some('\\')
                    .into_iter()
                    .chain([c])
            };
            writeln!(
                output,
                "append-path LD_PRELOAD {}",
                adapters.chars().flat_map(escape).collect::<String>()
            )?;
        }
        Format::Mpirun => {
            let options: Vec<_> = all()
                .map(|(name, value)| format!("-x {name}={}", value.replace(' ', ":")))
                .collect();
            writeln!(output, "{}", options.join(" "))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
