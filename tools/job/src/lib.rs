// SPDX-License-Identifier: BSD-2-Clause

//! What the command and the adapters agree on about a job.

pub mod agent;
pub mod delivery;
pub mod log;
pub mod notices;
pub mod origin;
pub mod settings;
pub mod stacks;
