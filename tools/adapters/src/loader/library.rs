// SPDX-License-Identifier: BSD-2-Clause

//! The libraries that are loaded in this process.

use std::{
    env,
    ffi::{CStr, CString, OsStr, c_char, c_int, c_void},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr::NonNull,
    slice,
};

use super::elf::Dynamic;

/// A shared library, or the program itself.
///
/// # Invariants
///
/// It is loaded. That holds during [`Library::find`]. After it, keep only a library that is in use,
/// such as a caller's, and only during that use.
#[derive(Clone)]
pub(crate) struct Library {
    /// Empty for the program.
    path: &'static CStr,
    base: usize,
    pub(crate) span: Range<usize>,
    dynamic: Option<Dynamic>,
    /// Whether the loader searches it after ours, so that our stand-ins hide its functions.
    pub(crate) is_behind_ours: bool,
    /// How many libraries the process had unloaded.
    pub(super) unloads: u64,
}

impl Library {
    /// Visits them in the order in which they were loaded, until `visit` gives a result.
    pub(crate) fn find<T>(mut visit: impl FnMut(Self) -> Option<T>) -> Option<T> {
        type Step<'a> = &'a mut dyn FnMut(Library) -> bool;
        unsafe extern "C" fn call(
            info: *mut libc::dl_phdr_info,
            _: usize,
            step: *mut c_void,
        ) -> c_int {
            // SAFETY: The loader describes a library, and passes on what is given below.
            unsafe { (*step.cast::<Step>())(Library::new(&*info)).into() }
        }
        let (mut found, mut is_behind_ours) = (None, false);
        let mut step: Step = &mut |library| {
            let is_ours = library.is_ours();
            found = visit(Self {
                is_behind_ours,
                ..library
            });
            is_behind_ours |= is_ours;
            found.is_some()
        };
        // SAFETY: `call` takes a `Step`.
        unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut step).cast()) };
        found
    }

    /// # Safety
    ///
    /// The loader has just given `info`.
    unsafe fn new(info: &libc::dl_phdr_info) -> Self {
        let base = info.dlpi_addr as usize;
        // SAFETY: It has a name, and so many program headers.
        let (path, headers) = unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (CStr::from_ptr(info.dlpi_name), headers)
        };
        let segments = |kind| {
            let wanted = headers.iter().filter(move |header| header.p_type == kind);
            wanted.map(|header| {
                let start = base.wrapping_add(header.p_vaddr as usize);
                start..start + header.p_memsz as usize
            })
        };
        let span = segments(libc::PT_LOAD).reduce(|first, next| first.start..next.end);
        let section = segments(libc::PT_DYNAMIC).next();
        // SAFETY: That is its dynamic section, and it is loaded by our own invariant.
        let dynamic = section.map(|section| unsafe { Dynamic::new(base, section.start as _) });
        Self {
            path,
            base,
            span: span.unwrap_or_default(),
            dynamic,
            is_behind_ours: false,
            unloads: info.dlpi_subs,
        }
    }

    pub(crate) fn containing(address: usize) -> Option<Self> {
        Self::find(|library| library.span.contains(&address).then_some(library))
    }

    pub(crate) fn any(mut test: impl FnMut(&Self) -> bool) -> bool {
        Self::find(|library| test(&library).then_some(())).is_some()
    }

    /// Whether the program, or a library that was preloaded before ours, takes the calls of `name`.
    pub(crate) fn any_ahead_defines(name: &CStr) -> bool {
        Self::any(|library| !library.is_behind_ours && library.definition(name).is_some())
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.span
            .contains(&(file_name as fn(&CStr) -> &[u8] as usize))
    }

    pub(crate) fn path(&self) -> PathBuf {
        match self.path.is_empty() {
            true => env::current_exe().unwrap_or_default(),
            false => OsStr::from_bytes(self.path.to_bytes()).into(),
        }
    }

    pub(crate) fn file_name(&self) -> &[u8] {
        file_name(self.path)
    }

    pub(crate) fn is_named(&self, stem: &str) -> bool {
        is_named(self.path, stem)
    }

    pub(crate) fn definition(&self, name: &CStr) -> Option<usize> {
        self.dynamic?.definition(name)
    }

    /// Where its calls of `name` go, if it leaves that to the loader.
    pub(crate) fn binding(&self, name: &CStr) -> Option<usize> {
        self.dynamic?.binding(name)
    }

    /// The library's file, and the address that one of its own has in that file.
    pub(crate) fn locate(&self, address: usize) -> String {
        format!("{}+{:#x}", self.path().display(), address - self.base)
    }

    /// Loads the library of this name that lies in the same folder, for good.
    pub(crate) fn load_neighbour(&self, file_name: &str) {
        let path = self.path.to_bytes();
        let folder = &path[..path.len() - self.file_name().len()];
        if let Ok(path) = CString::new([folder, file_name.as_bytes()].concat()) {
            // SAFETY: The path is a C string. The constructors are of a stack that is running.
            forget_error(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) });
        }
    }

    /// Keeps the library loaded until the handle is closed, whoever else closes it.
    pub(crate) fn keep(&self) -> Option<NonNull<c_void>> {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: The path is a C string, and nothing new is loaded.
        forget_error(unsafe { libc::dlopen(self.path.as_ptr(), flags) })
    }

    /// Asks the loader for a symbol of this library's, or of one that it needs.
    pub(super) fn search(&self, name: &CStr) -> Option<usize> {
        let handle = self.keep()?.as_ptr();
        // SAFETY: The handle is open until it is closed here.
        unsafe {
            let address = search(handle, name);
            libc::dlclose(handle);
            address
        }
    }
}

/// # Safety
///
/// `dlsym` takes the handle.
pub(super) unsafe fn search(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: The caller vouches for the handle, and the name is a C string.
    forget_error(unsafe { libc::dlsym(handle, name.as_ptr()) }).map(|it| it.addr().get())
}

/// Keeps our failed searches out of the program's next `dlerror`.
fn forget_error(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: It only clears this thread's message.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

fn file_name(path: &CStr) -> &[u8] {
    let mut parts = path.to_bytes().rsplit(|byte| *byte == b'/');
    parts.next().unwrap_or_default()
}

/// Whether the file's name is `stem` and a suffix. Python's wheels add one with a hyphen.
fn is_named(path: &CStr, stem: &str) -> bool {
    matches!(
        file_name(path).strip_prefix(stem.as_bytes()),
        Some([b'.' | b'-', ..])
    )
}

/// The start of `struct link_map`.
#[repr(C)]
struct Link {
    base: usize,
    path: *const c_char,
    dynamic: usize,
    next: *const Link,
}

unsafe extern "C" {
    /// The start of `struct r_debug`: a version, and the first library.
    static _r_debug: [*const Link; 2];
}

/// Takes no lock, which a fork child might wait for in vain.
///
/// # Safety
///
/// The loader is running the destructors at exit, when it unloads nothing.
pub(crate) unsafe fn is_any_named(stem: &str) -> bool {
    // SAFETY: The loader keeps this list for debuggers, and the caller vouches that it stays.
    unsafe {
        let mut links = std::iter::successors(_r_debug[1].as_ref(), |link| link.next.as_ref());
        links.any(|link| is_named(CStr::from_ptr(link.path), stem))
    }
}
