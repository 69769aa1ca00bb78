// SPDX-License-Identifier: BSD-2-Clause

//! Checks what Open MPI's cache finds, and evicts what is dead.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    ptr::null_mut,
    sync::atomic::Ordering::Relaxed,
};

use ummunotify::Causes;
use ummunotify_job::notices::Notice;

use super::callbacks::{AUDIT, IS_SERVING, OPAL_SUCCESS, Registration, WATCHER};
use crate::core::{held, memory, process, registry::Dead, symbols::symbols, voice};

const OPAL_ERROR: c_int = -1;
/// What a lookup's function returns to end the search, for the registration that it takes.
const TAKEN: c_int = 1;

type Visit = unsafe extern "C" fn(Registration, *mut c_void) -> c_int;
type Insert = unsafe extern "C" fn(*mut c_void, Registration, usize) -> c_int;

symbols! { unsafe {
    ITERATE: unsafe extern "C" fn(*mut c_void, usize, usize, bool, Visit, *mut c_void) -> c_int =
        "libopen-pal", c"mca_rcache_base_vma_iterate";
    FIND: unsafe extern "C" fn(*mut c_void, usize, usize, *mut Registration) -> c_int =
        "libopen-pal", c"mca_rcache_base_vma_find";
    INSERT: Insert = "libopen-pal", c"mca_rcache_base_vma_insert";
    RELEASE: unsafe extern "C" fn(usize, usize, *mut c_void, bool) =
        "libopen-pal", c"mca_rcache_base_mem_cb";
}}

/// One of our own evictions, whose search comes back through us.
#[derive(Clone, Copy)]
struct Eviction {
    /// The one registration that the search is shown.
    target: usize,
    has_searched: bool,
    /// What Open MPI said to the target, which we keep from it.
    answer: Option<c_int>,
}

thread_local! {
    static EVICTION: Cell<Option<Eviction>> = const { Cell::new(None) };
}

/// Finds now what lookups will need.
pub(super) fn prepare() {
    ITERATE.get();
    FIND.get();
    INSERT.get();
    RELEASE.get();
}

/// Tells every cache that a byte is gone. Open MPI ends the process if the search then finds that
/// it is the base of a registration in use.
fn release(address: usize) {
    if let Some(release) = RELEASE.get() {
        // SAFETY: It only looks the address up.
        unsafe { release(address, 1, null_mut(), false) };
    }
}

fn release_only(target: usize, address: usize) -> Option<Eviction> {
    EVICTION.set(Some(Eviction {
        target,
        has_searched: false,
        answer: None,
    }));
    release(address);
    EVICTION.take()
}

/// Makes the cache search its tree, for an address that nothing registers, and sees who answers.
/// Inserting is in the same file as searching, so it is bound alike if it is exported.
pub(super) fn are_seen() -> bool {
    INSERT.get().is_some() && release_only(0, 1).is_some_and(|eviction| eviction.has_searched)
}

/// Says whether the cache had the registration. Bases are aligned, so an odd address is never one.
fn evict(registration: usize, address: usize) -> bool {
    release_only(registration, address | 1).and_then(|it| it.answer) == Some(OPAL_SUCCESS)
}

/// Open MPI's own hooks end a process that unmaps or discards memory from the base of a
/// registration in use. This does the same, as soon as it can tell, unless the job might have been
/// right.
fn end_as_alone(dead: &Dead<usize>) -> Option<()> {
    let range = &dead.watched.range;
    let event = dead.event.as_ref()?;
    (event.hint.start == range.start).then_some(())?;
    let answer = release_only(dead.key, range.start)?.answer;
    (answer == Some(OPAL_ERROR)).then_some(())?;
    let was_unmapped = event.causes.contains(Causes::UNMAPPED);
    let cause = match was_unmapped {
        true => Causes::UNMAPPED,
        false => Causes::CLEARED,
    };
    let is_fatal = match held::began_at(range.start, cause) {
        Some(false) => return None,
        Some(true) if held::is_replaced(range.start) => {
            (was_unmapped || memory::is_anonymous(range.start)).then(|| release(range.start));
            return Some(());
        }
        Some(true) => was_unmapped,
        // A transfer may be using only the part that is left.
        None => event.causes == Causes::UNMAPPED && event.hint == *range,
    };
    is_fatal.then(|| {
        voice::fall_short(&Notice::InUse(event.hint.clone(), event.causes));
        release(range.start);
    })
}

pub(super) fn sweep() {
    WATCHER.sweep(|dead| {
        end_as_alone(&dead);
        evict(dead.key, dead.middle()).then(|| WATCHER.note_evicted(&dead));
    });
}

fn is_dead(registration: Registration) -> bool {
    WATCHER.check(registration.addr()) == Some(false)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_vma_iterate(
    tree: *mut c_void,
    start: usize,
    length: usize,
    partial_ok: bool,
    visit: Visit,
    context: *mut c_void,
) -> c_int {
    // Only evictions take partial overlaps.
    let real = ITERATE
        .found()
        .filter(|_| !partial_ok && WATCHER.is_quiet());
    // SAFETY: These are our caller's arguments.
    unsafe { real.unwrap_or(checked_iterate)(tree, start, length, partial_ok, visit, context) }
}

unsafe extern "C" fn checked_iterate(
    tree: *mut c_void,
    start: usize,
    length: usize,
    partial_ok: bool,
    visit: Visit,
    context: *mut c_void,
) -> c_int {
    type Filter<'a> = &'a mut dyn FnMut(Registration) -> c_int;
    unsafe extern "C" fn visit_filter(registration: Registration, filter: *mut c_void) -> c_int {
        // SAFETY: This is the filter that is given below.
        unsafe { (*filter.cast::<Filter>())(registration) }
    }
    let Some(real) = ITERATE.get() else {
        return OPAL_ERROR;
    };
    let search = |mut filter: Filter| {
        let filter = (&raw mut filter).cast();
        // SAFETY: Our caller's arguments, with a function that takes this filter.
        unsafe { real(tree, start, length, partial_ok, visit_filter, filter) }
    };
    // SAFETY: This is our caller's function and its context, and the search found the registration.
    let mut show = |registration| unsafe { visit(registration, context) };

    if let Some(mut eviction) = EVICTION.get().filter(|_| partial_ok) {
        eviction.has_searched = true;
        search(&mut |registration| {
            if registration.addr() == eviction.target {
                eviction.answer = Some(show(registration));
            }
            OPAL_SUCCESS
        });
        EVICTION.set(Some(eviction));
        return OPAL_SUCCESS;
    }
    if !partial_ok && process::is_audited() {
        let mut last = (0, 0);
        let result = search(&mut |registration| {
            last.1 = registration.addr();
            show(registration)
        });
        AUDIT.note_lookup();
        (result == TAKEN).then(|| AUDIT.judge(last..=last, start..start + length));
        return result;
    }
    if partial_ok || !IS_SERVING.load(Relaxed) || WATCHER.is_quiet_counted() {
        return search(&mut show);
    }
    sweep();
    let mut met_dead = None;
    let result = search(&mut |registration| match is_dead(registration) {
        true => {
            met_dead = Some(registration.addr());
            OPAL_SUCCESS
        }
        false => show(registration),
    });
    // One that died before it was in the tree, or that is a parent's, would otherwise never go.
    met_dead.map(|registration| evict(registration, start));
    result
}

/// What bypasses the cache, such as a pool of fragments, never comes here.
#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_vma_insert(
    tree: *mut c_void,
    registration: Registration,
    limit: usize,
) -> c_int {
    WATCHER.note_in_reach(registration.addr());
    // SAFETY: These are our caller's arguments.
    let insert = |real: Insert| unsafe { real(tree, registration, limit) };
    INSERT.get().map_or(OPAL_ERROR, insert)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_vma_find(
    tree: *mut c_void,
    start: usize,
    length: usize,
    found: *mut Registration,
) -> c_int {
    // SAFETY: These are our caller's arguments, and a success stores a registration or null.
    unsafe {
        let result = FIND
            .get()
            .map_or(OPAL_ERROR, |real| real(tree, start, length, found));
        if result == OPAL_SUCCESS && is_dead(*found) {
            *found = null_mut();
        }
        result
    }
}
