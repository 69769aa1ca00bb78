// SPDX-License-Identifier: BSD-2-Clause

//! Notices a stack that the loader has bound past us, as `RTLD_DEEPBIND` makes it do.
//!
//! Such a stack may call nothing of ours, so the first chance to look is when the process ends.

use std::slice;

use crate::{core::library::Library, stacks::ADAPTERS};

/// This opens no library, which at exit could run its constructors again.
pub(crate) fn find() -> Option<String> {
    if !Library::is_any_named("libibverbs") {
        return None;
    }
    let stack = Library::all().into_iter().find(|library| {
        ADAPTERS.iter().any(|adapter| {
            adapter.is_bypassed_by(library)
                || (adapter.owns(slice::from_ref(library))
                    && library.is_bound_to("libibverbs", c"ibv_alloc_pd"))
        })
    })?;
    Some(format!(
        "{} is bound past the adapters, as when it is loaded with RTLD_DEEPBIND",
        String::from_utf8_lossy(stack.file_name())
    ))
}
