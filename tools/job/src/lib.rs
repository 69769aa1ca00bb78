// SPDX-License-Identifier: BSD-2-Clause

//! What the command and the adapters agree on about a job.

pub mod notices;
pub mod settings;
pub mod stacks;
