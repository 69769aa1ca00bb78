// SPDX-License-Identifier: BSD-2-Clause

//! Lifts the safety catches.
//!
//! `run` sets variables that turn the stacks' hooks and caches off, so that a rank which gets the
//! settings and not this library is right. A stack that will make its caches through us is shown
//! the user's own value instead. The environment stays whole, for the process's children.

use std::{
    ffi::{CStr, c_char},
    ptr::null,
};

use arrayvec::ArrayString;
use ummunotify_job::settings::{
    Catch, EFA_CATCH, LIBFABRIC_CATCH, OPEN_MPI_CATCH, STRICT_CATCHES, UCX_CATCH,
};

use crate::{
    loader::{Library, Shortcut, symbols},
    stacks::{libfabric, open_mpi, runtimes, ucx},
};

type Getenv = unsafe extern "C" fn(*const c_char) -> *const c_char;

symbols! { unsafe {
    GETENV: Getenv = c"getenv";
}}

static REAL: Shortcut<Getenv> = Shortcut::new();

struct Lift {
    catch: Catch,
    /// `None` if the catch is hidden from every caller.
    is_served: Option<fn(&Library) -> bool>,
    /// What stands for no value.
    default: Option<&'static CStr>,
}

const LIFTS: [Lift; 6] = [
    // UCX warns of a variable that is set, and that it has not read.
    Lift {
        catch: UCX_CATCH,
        is_served: Some(ucx::may_have_hooks),
        default: Some(c"bistro"),
    },
    Lift {
        catch: OPEN_MPI_CATCH,
        is_served: Some(open_mpi::may_have_hooks),
        default: None,
    },
    Lift {
        catch: EFA_CATCH,
        is_served: Some(libfabric::will_have_a_monitor),
        default: None,
    },
    Lift {
        catch: LIBFABRIC_CATCH,
        is_served: Some(libfabric::kdreg2::becomes_default),
        default: Some(c"kdreg2"),
    },
    Lift {
        catch: STRICT_CATCHES[0],
        is_served: None,
        default: None,
    },
    Lift {
        catch: STRICT_CATCHES[1],
        is_served: None,
        default: None,
    },
];

/// An allocator may call this as it starts, so it allocates nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_getenv(name: *const c_char, caller: usize) -> *const c_char {
    if REAL.get().is_none() {
        REAL.set(GETENV.first());
    }
    let Some(real) = REAL.get() else {
        return null();
    };
    // SAFETY: Our caller passes a C string, and so are a value and the name that is made here.
    unsafe {
        let value = real(name);
        let (name, text) = (
            CStr::from_ptr(name).to_bytes(),
            value.as_ref().map(|it| CStr::from_ptr(it)),
        );
        if let Some(shown) = runtimes::note_setting(name, text, caller) {
            return shown.as_ptr();
        }
        if value.is_null() {
            return value;
        }
        let is_set = |lift: &&Lift| {
            name == lift.catch.variable.as_bytes()
                && CStr::from_ptr(value).to_bytes() == lift.catch.value.as_bytes()
        };
        let is_served = |lift: &&Lift| {
            lift.is_served.is_none_or(|is_served| {
                Library::containing(caller).is_some_and(|it| it.is_behind_ours && is_served(&it))
            })
        };
        let Some(lift) = LIFTS.iter().find(is_set).filter(is_served) else {
            return value;
        };
        let mut kept_in = ArrayString::<64>::new();
        kept_in.push_str(lift.catch.kept_in);
        kept_in.push('\0');
        let users = real(kept_in.as_ptr().cast());
        lift.default
            .filter(|_| users.is_null())
            .map_or(users, CStr::as_ptr)
    }
}
