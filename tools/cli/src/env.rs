// SPDX-License-Identifier: BSD-2-Clause

//! `env`: the settings, for those who start a job by other means.

use std::{
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use ummunotify_job::{
    notices::Notice,
    origin,
    settings::{CATCHES, LIBFABRIC_MONITOR, STRICT_CATCHES, Switch},
};

use crate::{
    arguments::Format,
    settings::{
        Adapters, Environment, MOUNT, Mode, PRELOAD, Plan, applied, is_preloaded, restated,
        settings, withdrawn,
    },
};

/// A variable, and its value unless it is to be removed.
type Change = (String, Option<String>);

/// With no format, prints JSON.
pub fn print(mut plan: Plan, format: Option<Format>) -> Result<ExitCode> {
    let present = Environment::present();
    plan.local |= matches!(format, Some(Format::Mpirun | Format::SlurmProlog));
    for mistake in Switch::mistakes() {
        if format == Some(Format::SlurmProlog) {
            writeln!(io::stdout(), "print ummunotify: {mistake}")?;
        } else {
            mistake.say(false);
        }
    }
    let text = match format {
        Some(Format::SlurmProlog) => {
            record_task(&plan, &Plan::of(&present));
            print_for_slurm(&site_default(plan, &present)?, &present)?;
            return Ok(ExitCode::SUCCESS);
        }
        Some(Format::Modulefile) => module_file(&plan, &present, &TCL)?,
        Some(Format::Lmod) => module_file(&plan, &present, &LUA)?,
        Some(Format::Sh) => {
            plan.record_opting_out(&Plan::of(&present));
            for_sh(plan, &present)?
        }
        Some(Format::Mpirun) => for_mpirun(plan, &present)?,
        None => {
            let changes = changes(plan, &present)?.0.into_iter();
            let object: Map<_, _> = changes.map(|(name, value)| (name, value.into())).collect();
            format!("{}\n", Value::from(object))
        }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn adapters_for(plan: &Plan, present: &Environment) -> Result<Option<Adapters>> {
    (plan.mode != Mode::Off)
        .then(|| Adapters::find(present))
        .transpose()
}

/// What `run` would change. Settings that are made already are listed too, since the list may be
/// saved, or be meant for other nodes.
fn changes(plan: Plan, present: &Environment) -> Result<(Vec<Change>, Option<Adapters>)> {
    let plan = plan.within(Plan::of(present));
    let adapters = adapters_for(&plan, present)?;
    let after = applied(&plan, adapters.as_ref(), present)?;
    let settings = settings(&plan, adapters.as_ref(), &withdrawn(present))?;
    let mut names: Vec<_> = settings.iter().map(|(name, _)| *name).collect();
    names.extend(adapters.is_some().then_some(PRELOAD));
    for (name, _) in after.changes(present) {
        names.extend(name.to_str().filter(|name| !names.contains(name)));
    }
    let change = |name: &str| {
        let value = after
            .get(name)
            .map(|value| value.to_str().map(str::to_owned));
        let value = value.map(|text| text.with_context(|| format!("{name} is not UTF-8")));
        Ok((name.to_owned(), value.transpose()?))
    };
    Ok((
        names.into_iter().map(change).collect::<Result<_>>()?,
        adapters,
    ))
}

/// Each line ends in a semicolon, so that it works too where the shell joins the lines.
fn for_sh(plan: Plan, present: &Environment) -> Result<String> {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let mut text = format!(
        "unset {};\n",
        plan.other_modes().collect::<Vec<_>>().join(" ")
    );
    let (changes, adapters) = changes(plan, present)?;
    for (name, value) in changes {
        let only_adds = !is_preloaded(present) || present.text(PRELOAD) == value.as_deref();
        text += &match (value, &adapters) {
            (_, Some(adapters)) if name == PRELOAD && only_adds => format!(
                "case :${{LD_PRELOAD-}}: in *[:\\ ]{path}[:\\ ]*) ;; \
                 *) LD_PRELOAD=${{LD_PRELOAD:+$LD_PRELOAD:}}{path} ;; esac; export LD_PRELOAD;\n",
                path = quote(&adapters.entry)
            ),
            (Some(value), _) => format!("export {name}={};\n", quote(&value)),
            (None, _) => format!("unset {name};\n"),
        };
    }
    Ok(text)
}

fn for_mpirun(plan: Plan, present: &Environment) -> Result<String> {
    ensure!(
        !is_preloaded(present) || Plan::of(present).mode == plan.mode,
        "mpirun's options cannot undo the settings that this shell has; put `ummunotify run`, \
         `audit` or `off` before mpirun instead"
    );
    let mut options = Vec::new();
    for (name, value) in changes(plan, present)?.0 {
        let Some(value) = value else { continue };
        ensure!(
            !value.contains(|c: char| c.is_whitespace() || "*?[".contains(c)),
            "the shell would split or expand {name}={value:?}; put `ummunotify run` before mpirun \
             instead"
        );
        options.push(format!("-x {name}={value}"));
    }
    Ok(options.join(" ") + "\n")
}

/// A task that opts out or loses the adapters says nothing itself, so the prolog logs each one.
fn record_task(site: &Plan, user: &Plan) {
    if origin::job().is_none() {
        return;
    }
    user.record_opting_out(site);
    if let Some(log) = &site.log {
        if site.is_reported() && user.mode != Mode::Off {
            Notice::Launched.record(log);
        }
    }
}

/// What the job's user has chosen stands, and the site adds only its options.
fn site_default(site: Plan, present: &Environment) -> Result<Environment> {
    let user = Plan::of(present);
    if user.mode == Mode::Off {
        return applied(&Plan::off(), None, present);
    }
    if is_preloaded(present) && site.mode != Mode::Off {
        return Ok(restated(&user.within(site), present));
    }
    let mode = site.mode;
    let plan = Plan {
        mode,
        local: true,
        ..user
    }
    .within(site);
    applied(&plan, adapters_for(&plan, present)?.as_ref(), present)
}

/// Slurm takes the rest of each line as it is, with no quoting.
pub fn print_for_slurm(after: &Environment, before: &Environment) -> Result<()> {
    let mut lines = Vec::new();
    for (name, value) in after.changes(before) {
        let (name, value) = (name.as_bytes(), value.map(OsStr::as_bytes));
        let line = match value {
            Some(value) => [b"export ", name, b"=", value].concat(),
            None => [b"unset ", name].concat(),
        };
        ensure!(
            !line.contains(&b'\n'),
            "Slurm cannot set {}, whose value has a line break",
            name.escape_ascii()
        );
        lines.extend(line.into_iter().chain([b'\n']));
    }
    Ok(io::stdout().write_all(&lines)?)
}

/// How a module file says things.
struct Language {
    heading: &'static str,
    statement: fn(&str, &[&str]) -> String,
    /// Sets a variable, and gives its user's own value back when the module is unloaded.
    replace: &'static str,
    append: &'static str,
    /// What the adapters' path must not hold.
    unsafe_in_path: &'static [char],
}

const TCL: Language = Language {
    // Environment Modules has `pushenv` only from release 5.1.
    heading: "#%Module\nset replace [lindex [concat [info commands pushenv] setenv] 0]\n",
    statement: |verb, words| {
        let escape = |c: char| {
            let is_plain = !c.is_ascii() || c.is_alphanumeric() || "/._-:,^%".contains(c);
            (!is_plain).then_some('\\').into_iter().chain([c])
        };
        let words = words
            .iter()
            .map(|word| word.chars().flat_map(escape).collect::<String>());
        format!("{verb} {}\n", words.collect::<Vec<_>>().join(" "))
    },
    replace: "$replace",
    append: "append-path",
    // Lmod turns `append-path` into Lua, and escapes nothing as it does.
    unsafe_in_path: &['"', '\\'],
};

const LUA: Language = Language {
    heading: "",
    statement: |verb, words| {
        let quote = |word: &&str| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""));
        format!(
            "{verb}({})\n",
            words.iter().map(quote).collect::<Vec<_>>().join(", ")
        )
    },
    replace: "pushenv",
    append: "append_path",
    unsafe_in_path: &[],
};

/// The file is for other users, so nothing of this environment goes into it but a choice of kdreg2.
fn module_file(plan: &Plan, present: &Environment, language: &Language) -> Result<String> {
    let adapters = adapters_for(plan, present)?;
    let adapters =
        adapters.context("a module file cannot turn ummunotify off; unload it instead")?;
    ensure!(
        !adapters.path.contains(language.unsafe_in_path),
        "Lmod would misread the path {:?} in Tcl; use --format lmod, or move the adapters",
        adapters.path
    );
    let mut base = Environment::default();
    base.put(
        LIBFABRIC_MONITOR,
        present.text(LIBFABRIC_MONITOR).filter(|it| *it == "kdreg2"),
    );
    let mut text = language.heading.to_owned();
    // A user's `UMMUNOTIFY_HOOKS` is an option of protection, and no other mode.
    let is_kept = |name| plan.mode == Mode::Protect && name == Switch::Hooks.variable();
    for name in plan.other_modes().filter(|name| !is_kept(*name)) {
        text += &(language.statement)("unsetenv", &[name]);
    }
    for (name, value) in settings(plan, Some(&adapters), &base)? {
        let mut catches = CATCHES.iter().chain(&STRICT_CATCHES);
        let may_be_set = name == MOUNT || catches.any(|catch| catch.variable == name);
        let verb = if may_be_set {
            language.replace
        } else {
            "setenv"
        };
        text += &(language.statement)(verb, &[name, &value]);
    }
    Ok(text + &(language.statement)(language.append, &[PRELOAD, &adapters.entry]))
}
