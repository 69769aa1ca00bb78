// SPDX-License-Identifier: BSD-2-Clause

//! libfabric, through its public monitor import.

mod audit;
mod import;
pub(crate) mod instance;
mod observe;
pub(crate) mod self_test;
#[rustfmt::skip]
pub(crate) mod sys;
mod tables;

use std::{
    env,
    ffi::{CStr, c_char, c_int, c_void},
    fs,
    ops::Range,
    sync::{LazyLock, atomic::Ordering::Relaxed},
};

use ummunotify_job::{
    notices::Notice,
    settings::{LIBFABRIC_MONITOR, libfabric_has_kdreg2},
    stacks::{LIBFABRIC, Stack, is_separate_verbs_provider},
};

use self::{
    import::{TRIAL, WATCHER},
    instance::{FabricAttributes, Instance},
    sys::{fid, fid_fabric},
};
use crate::core::{
    adapter::{Adapter, Pinned, Route},
    library::Library,
    process, voice,
};

/// The providers that have a cache, and that pin through libibverbs or do not.
const SERVED_PROVIDERS: [&str; 2] = ["verbs", "efa"];
const OTHER_CACHING_PROVIDERS: [&str; 2] = ["cxi", "opx"];

/// libfabric reads its settings once too.
static OWN_MONITOR: LazyLock<Option<String>> = LazyLock::new(|| env::var(LIBFABRIC_MONITOR).ok());
static CACHE_IS_OFF: LazyLock<bool> =
    LazyLock::new(|| env::var("FI_MR_CACHE_MAX_COUNT").is_ok_and(|count| count.trim() == "0"));

fn own_monitor_is_off() -> bool {
    OWN_MONITOR.as_deref() == Some("disabled")
}

pub(super) struct Libfabric;

impl Adapter for Libfabric {
    fn stack(&self) -> &'static Stack {
        &LIBFABRIC
    }

    fn owns(&self, callers: &[Library]) -> bool {
        callers.first().is_some_and(|library| {
            library.is_named(LIBFABRIC.library) || is_separate_verbs_provider(library.file_name())
        })
    }

    fn route(&self, owner: &Library) -> Route {
        let instance = Instance::of(owner);
        if process::is_audited()
            || *CACHE_IS_OFF
            || instance.is_some_and(|instance| instance.left_alone.load(Relaxed))
        {
            return Route::Adapter;
        }
        match instance.filter(|instance| instance.imported.get() == Some(&true)) {
            Some(instance) if !instance.started.load(Relaxed) => {
                Route::Unprotected("libfabric's provider does not use libfabric's cache")
            }
            Some(instance) if instance.trusted.load(Relaxed) || TRIAL.get().is_some() => {
                Route::Watched
            }
            Some(_) => Route::Beneath("its version is unknown, and did not pass the self-test"),
            None if !own_monitor_is_off() => {
                WATCHER.report_left_alone("ours cannot be imported");
                Route::Adapter
            }
            None if is_separate_verbs_provider(owner.file_name()) => {
                Route::Beneath("its provider is a separate library")
            }
            None => Route::Beneath("it did not import our monitor"),
        }
    }

    fn is_engaged(&self) -> bool {
        WATCHER.is_engaged()
    }

    fn summary(&self) -> Option<Notice<'_>> {
        if process::is_audited() {
            return audit::AUDIT.summary();
        }
        // The watches of a self-test that failed have protected nothing.
        WATCHER.summary().filter(|summary| {
            !matches!(summary, Notice::Active { .. }) || Instance::any_is_trusted()
        })
    }

    fn pin(&self, range: Range<usize>, pin: &mut dyn FnMut() -> Option<Pinned>) {
        if process::is_audited() {
            audit::pin(pin);
        } else {
            import::pin(range, pin);
        }
    }

    fn before_unpin(&self, pinned: &Pinned) {
        if process::is_audited() {
            audit::before_unpin(pinned)
        } else {
            import::before_unpin(pinned)
        }
    }
}

/// Why every provider is to keep libfabric's own monitor, if it is.
fn why_leave_alone() -> Option<&'static str> {
    let may_keep_its_own =
        process::falls_back_to_hooks() || libfabric_has_kdreg2(OWN_MONITOR.as_deref());
    may_keep_its_own.then(|| WATCHER.engage().err()).flatten()
}

/// Every domain needs a fabric, so this is after libfabric has read its settings, which would undo
/// the import, and before it makes a cache.
#[unsafe(no_mangle)]
unsafe extern "C" fn fi_fabric(
    attributes: *mut FabricAttributes,
    fabric: *mut *mut fid_fabric,
    context: *mut c_void,
) -> c_int {
    let Some(instance) = Instance::of_caller() else {
        return -libc::ENOSYS;
    };
    // SAFETY: These are our caller's arguments.
    let result = unsafe { (instance.fabric)(attributes, fabric, context) };
    if result != 0 {
        return result;
    }
    // SAFETY: libfabric found the provider by this name, and stored the fabric. No other thread has
    // that yet.
    unsafe {
        let providers = CStr::from_ptr((*attributes).prov_name).to_string_lossy();
        if process::is_audited() {
            observe::fabric(*fabric);
        } else if take_charge(instance, &providers) && !instance.trusted.load(Relaxed) {
            self_test::arrange(*fabric);
        }
    }
    result
}

/// Returns whether the provider's cache will use our monitor. `providers` is as in `verbs;ofi_rxm`.
fn take_charge(instance: &'static Instance, providers: &str) -> bool {
    let is_among = |names: &[&str]| providers.split(';').any(|name| names.contains(&name));
    let (is_served, has_other_cache) = (
        is_among(&SERVED_PROVIDERS),
        is_among(&OTHER_CACHING_PROVIDERS),
    );
    // A monitor that works, as kdreg2 does for cxi, gives way only to one that can replace it.
    if !own_monitor_is_off() && instance.imported.get().is_none() {
        let why = if is_served {
            why_leave_alone()
        } else {
            has_other_cache.then_some("the provider does not pin through libibverbs")
        };
        if let Some(why) = why {
            instance.left_alone.store(true, Relaxed);
            WATCHER.report_left_alone(why);
        }
        if !is_served || why.is_some() {
            return false;
        }
    }
    let imported = instance.imported.get_or_init(|| {
        let imported = import::offer(instance);
        if let Some(other) = OWN_MONITOR
            .as_ref()
            .filter(|_| imported && !own_monitor_is_off())
        {
            voice::say(&Notice::Overriding(&format!("{LIBFABRIC_MONITOR}={other}")));
        }
        imported
    });
    *imported && is_served
}

/// Whether another library may import its monitor. With no verbs device, ours would serve nothing.
fn leaves_room() -> bool {
    let has_verbs_device = || {
        let entries = fs::read_dir("/sys/class/infiniband_verbs").into_iter();
        let mut names = entries.flatten().flatten().map(|entry| entry.file_name());
        names.any(|name| name.as_encoded_bytes().starts_with(b"uverbs"))
    };
    process::is_audited()
        || (process::falls_back_to_hooks() && !has_verbs_device())
        || why_leave_alone().is_some()
}

/// There is room for one imported monitor. Open MPI takes `ENOSYS` to mean that it is not wanted.
#[unsafe(no_mangle)]
unsafe extern "C" fn fi_open(
    version: u32,
    name: *const c_char,
    attributes: *const c_void,
    size: usize,
    flags: u64,
    object: *mut *mut fid,
    context: *mut c_void,
) -> c_int {
    // SAFETY: Our caller passes a C string.
    let is_cache = unsafe { CStr::from_ptr(name) }
        .to_bytes()
        .eq_ignore_ascii_case(b"mr_cache");
    let real = Instance::of_caller().and_then(|instance| instance.open);
    let real = real.filter(|_| !is_cache || leaves_room());
    // SAFETY: These are our caller's arguments.
    real.map_or(-libc::ENOSYS, |real| unsafe {
        real(version, name, attributes, size, flags, object, context)
    })
}
