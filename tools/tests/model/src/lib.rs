// SPDX-License-Identifier: GPL-2.0

//! Tests of the very files that the module and the library ship, over a third back end, in `os`,
//! that runs on the host. x86 hides missing barriers; loom tries the orders that a weaker machine
//! could show.

#![cfg(test)]

#[rustfmt::skip]
#[path = "../../../libummunotify/src/monitor/consume.rs"]
mod consume;
#[rustfmt::skip]
#[allow(dead_code)]
#[path = "../../../../src/engine/mod.rs"]
mod engine;
#[rustfmt::skip]
#[allow(dead_code)]
#[path = "../../../libummunotify/src/monitor/latch.rs"]
mod latch;
#[rustfmt::skip]
#[allow(dead_code)]
#[path = "../../../../src/protocol/mod.rs"]
mod protocol;
#[rustfmt::skip]
#[path = "../../../../src/uapi.rs"]
mod uapi;

mod atomic;
mod client;
mod gaps;
mod merging;
mod ordering;
#[allow(dead_code)]
mod os;
mod rechecks;
mod sizes;
mod walks;

/// Property tests are seeded, so that a run can be repeated.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
