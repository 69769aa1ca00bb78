// SPDX-License-Identifier: BSD-2-Clause

//! Notices a stack that cannot reach the adapters.

use super::sys::ALLOC_PD;
use crate::{
    loader::Library,
    stacks::{libfabric, ucx},
};

fn name_of(library: &Library) -> String {
    match library.file_name() {
        [] => "the program".into(),
        name => String::from_utf8_lossy(name).into(),
    }
}

/// A stack that the loader has bound past us, as `RTLD_DEEPBIND` makes it do. Such a stack may call
/// nothing of ours, so the first chance to look is when the process ends.
pub(crate) fn find() -> Option<String> {
    let is_in = |address, stem| Library::containing(address).is_some_and(|it| it.is_named(stem));
    let name = Library::find(|library| {
        let domains = libfabric::Maker::of(&library).and_then(|_| library.binding(ALLOC_PD.name));
        let is_bypassed = domains.is_some_and(|it| is_in(it, "libibverbs"))
            || ucx::maker_of_caches(&library).is_some_and(|it| is_in(it, "libucs"));
        is_bypassed.then(|| name_of(&library))
    })?;
    Some(format!(
        "{name} is bound past the adapters, as when it is loaded with RTLD_DEEPBIND"
    ))
}
