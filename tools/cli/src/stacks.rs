// SPDX-License-Identifier: BSD-2-Clause

//! Which MPI stacks a job on this node would find, by asking their own tools.

use std::process::{Command, Stdio};

pub struct Stack {
    pub name: &'static str,
    /// The series that its adapter serves.
    pub tested: &'static str,
    /// A command that prints the version, and the start of the line that has it.
    ask: (&'static str, &'static str, &'static str),
}

pub const STACKS: [Stack; 3] = [
    Stack {
        name: "libfabric",
        tested: "2.1",
        ask: ("fi_info", "--version", "libfabric:"),
    },
    Stack {
        name: "UCX",
        tested: "1.18",
        ask: ("ucx_info", "-v", "# Library version:"),
    },
    Stack {
        name: "Open MPI",
        tested: "5.0",
        ask: ("ompi_info", "--version", "Open MPI v"),
    },
];

impl Stack {
    pub fn tool(&self) -> &'static str {
        self.ask.0
    }

    pub fn version(&self) -> Option<String> {
        let (tool, option, label) = self.ask;
        let output = Command::new(tool)
            .arg(option)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        text.lines()
            .find_map(|line| line.strip_prefix(label))
            .map(|version| version.trim().to_owned())
    }

    pub fn supports(&self, version: &str) -> bool {
        version.split('.').take(2).eq(self.tested.split('.'))
    }
}
