// SPDX-License-Identifier: BSD-2-Clause

//! The manual pages and the shell completions, which `make install` has the command write.

use std::{fs, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use crate::arguments::Arguments;

/// The help's closing text, as sections. Left to the generator, the examples would run together.
fn closing_sections(text: &str) -> Roff {
    let mut page = Roff::new();
    for (index, paragraph) in text.split("\n\n").enumerate() {
        if paragraph.starts_with("Example") {
            page.control("SH", ["EXAMPLES"]).control("nf", []);
            for example in paragraph.lines().skip(1) {
                page.text([roman(example.trim_start())]);
            }
            page.control("fi", []);
        } else {
            match index {
                0 => page.control("SH", ["NOTES"]),
                _ => page.control("PP", []),
            };
            page.text([roman(paragraph.replace('\n', " "))]);
        }
    }
    page
}

fn write_page(command: &Command, is_main: bool, folder: &Path) -> Result<()> {
    let mut closing = closing_sections(&command.get_after_help().unwrap_or_default().to_string());
    if !is_main {
        closing
            .control("SH", ["SEE ALSO"])
            .text([bold("ummunotify"), roman("(1)")]);
    }
    let page = Man::new(command.clone().after_help(None))
        .source(concat!("ummunotify ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    text.extend(closing.to_roff().bytes());
    Ok(fs::write(folder.join(page.get_filename()), text)?)
}

pub fn generate(folder: &Path) -> Result<ExitCode> {
    fs::create_dir_all(folder)?;
    let mut main = Arguments::command().disable_help_subcommand(true);
    main.build();
    write_page(&main, true, folder)?;
    for command in main.get_subcommands() {
        write_page(command, false, folder)?;
    }
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Arguments::command(), "ummunotify", folder)?;
    }
    Ok(ExitCode::SUCCESS)
}
