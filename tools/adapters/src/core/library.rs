// SPDX-License-Identifier: BSD-2-Clause

//! The libraries that are loaded in this process.

use std::{
    ffi::{CStr, CString, c_int, c_void},
    ops::Range,
    ptr::NonNull,
    slice,
};

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// A shared library, or the program itself.
#[derive(Clone, PartialEq)]
pub(crate) struct Library {
    /// Empty for the program.
    path: CString,
    span: Range<usize>,
}

impl Library {
    /// In the order in which they were loaded.
    fn all() -> Vec<Self> {
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: The loader describes an object, with a name and so many program headers, and
            // passes on the vector that is given below.
            let (base, path, headers, all) = unsafe {
                (
                    (*info).dlpi_addr,
                    CStr::from_ptr((*info).dlpi_name),
                    slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
                    &mut *all.cast::<Vec<Library>>(),
                )
            };
            let segments = headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD)
                .map(|header| {
                    let start = base.wrapping_add(header.p_vaddr) as usize;
                    start..start + header.p_memsz as usize
                });
            let span = segments.reduce(|first, next| first.start..next.end);
            all.extend(span.map(|span| Library {
                path: path.into(),
                span,
            }));
            0
        }
        let mut all = Vec::<Self>::new();
        // SAFETY: `visit` takes this vector.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
        all
    }

    pub(crate) fn containing(address: NonNull<c_void>) -> Option<Self> {
        let address = address.addr().get();
        Self::all()
            .into_iter()
            .find(|library| library.span.contains(&address))
    }

    pub(crate) fn first_loaded(among: &[Option<Self>]) -> Option<Self> {
        let mut all = Self::all().into_iter().map(Some);
        all.find(|library| among.contains(library))?
    }

    /// Those that [`is_named`](Self::is_named) so.
    pub(crate) fn named(stem: &str) -> impl Iterator<Item = Self> {
        Self::all()
            .into_iter()
            .filter(move |library| library.is_named(stem))
    }

    /// The libraries through which this thread came into ours, the nearest first.
    pub(crate) fn callers() -> impl Iterator<Item = Self> {
        const DEEPEST: usize = 32;
        unsafe extern "C" fn visit(frame: *mut c_void, returns: *mut c_void) -> c_int {
            // SAFETY: The unwinder passes a live frame, and the vector that is given below.
            let (address, returns) =
                unsafe { (_Unwind_GetIP(frame), &mut *returns.cast::<Vec<usize>>()) };
            returns.push(address);
            (returns.len() == DEEPEST).into()
        }
        let mut returns = Vec::<usize>::new();
        // SAFETY: `visit` takes this vector.
        unsafe { _Unwind_Backtrace(visit, (&raw mut returns).cast()) };
        let all = Self::all();
        returns.into_iter().filter_map(move |address| {
            let library = all.iter().find(|library| library.span.contains(&address))?;
            (!library.is_ours()).then(|| library.clone())
        })
    }

    /// Loads the library of this name that lies in the same folder, for good.
    pub(crate) fn load_neighbour(&self, file_name: &str) {
        let path = self.path.to_bytes();
        let folder = &path[..path.len() - self.file_name().len()];
        if let Ok(path) = CString::new([folder, file_name.as_bytes()].concat()) {
            // SAFETY: The path is a C string. The library's constructors are those of the stack
            // that is already running.
            forget_error(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) });
        }
    }

    fn is_ours(&self) -> bool {
        self.span
            .contains(&(Self::is_ours as fn(&Self) -> bool as usize))
    }

    pub(crate) fn file_name(&self) -> &[u8] {
        let mut parts = self.path.to_bytes().rsplit(|byte| *byte == b'/');
        parts.next().unwrap_or_default()
    }

    /// Whether the file's name is `stem` and a suffix. Python's wheels add one with a hyphen.
    pub(crate) fn is_named(&self, stem: &str) -> bool {
        matches!(
            self.file_name().strip_prefix(stem.as_bytes()),
            Some([b'.' | b'-', ..])
        )
    }

    fn open(&self) -> Option<NonNull<c_void>> {
        // SAFETY: The path is a C string, and nothing new is loaded.
        forget_error(unsafe {
            libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        })
    }

    /// Keeps the library loaded until the process ends, whoever closes it.
    pub(crate) fn keep(&self) {
        self.open();
    }

    /// The default version of a symbol, from this library or one that it needs, and the library
    /// that has it. Never one of ours.
    pub(crate) fn find(&self, name: &CStr) -> Option<(NonNull<c_void>, Self)> {
        let handle = self.open()?.as_ptr();
        // SAFETY: The handle is open until it is closed here, and the name is a C string.
        let address = unsafe {
            let address = forget_error(libc::dlsym(handle, name.as_ptr()));
            libc::dlclose(handle);
            address?
        };
        let home = Self::containing(address).filter(|home| !home.is_ours())?;
        Some((address, home))
    }

    /// The first library after ours, among those that every library sees, that has the symbol.
    ///
    /// Only the library is of use. Up to glibc 2.35, `RTLD_NEXT` gives a symbol's oldest version,
    /// which may take other structures than our caller passes.
    pub(crate) fn next_with(name: &CStr) -> Option<Self> {
        // SAFETY: The name is a C string.
        Self::containing(forget_error(unsafe {
            libc::dlsym(libc::RTLD_NEXT, name.as_ptr())
        })?)
    }
}

/// Keeps our failed searches out of the program's next `dlerror`.
fn forget_error(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: It only clears this thread's message.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}
