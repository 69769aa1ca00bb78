// SPDX-License-Identifier: BSD-2-Clause

//! Finds the stacks' own functions, without linking to any stack.

use std::{
    ffi::{CStr, CString, c_int, c_void},
    marker::PhantomData,
    ptr::{NonNull, null_mut},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use ummunotify_job::stacks::{Series, Stack};

/// A function or variable of another library. `T` is the type of its address.
pub(crate) struct Symbol<T> {
    library: &'static str,
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    _type: PhantomData<fn() -> T>,
}

impl<T: Copy> Symbol<T> {
    /// # Safety
    ///
    /// `T` is a pointer type, and the right one for `name`.
    pub(crate) const unsafe fn new(library: &'static str, name: &'static CStr) -> Self {
        assert!(size_of::<T>() == size_of::<*mut c_void>());
        Self {
            library,
            name,
            address: AtomicPtr::new(null_mut()),
            _type: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<T> {
        let mut address = self.address.load(Relaxed);
        if address.is_null() {
            address = find(self.library, self.name);
            self.address.store(address, Relaxed);
        }
        // SAFETY: Whoever made this vouched for the type.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// Declares symbols: `NAME: Type = "libname", c"symbol";`.
macro_rules! symbols {
    ($($name:ident: $type:ty = $library:literal, $symbol:literal;)*) => {$(
        static $name: $crate::core::symbols::Symbol<$type> = {
            // SAFETY: Each type is written from the stack's own header.
            unsafe { $crate::core::symbols::Symbol::new($library, $symbol) }
        };
    )*};
}
pub(crate) use symbols;

/// The version of a stack that is loaded.
pub(crate) fn series_of(stack: &Stack) -> Option<Series> {
    let address = NonNull::new(find(stack.library, stack.version_symbol))?;
    // SAFETY: That is the symbol, and `find` keeps its library loaded.
    unsafe { (stack.read_version)(address) }
}

#[cold]
fn find(library: &str, name: &CStr) -> *mut c_void {
    // SAFETY: The name is a C string.
    let look_in = |handle| unsafe { libc::dlsym(handle, name.as_ptr()) };
    // The handle is never closed, which keeps the address good.
    let handle = loaded_path(library).map_or(null_mut(), |path| {
        // SAFETY: The path is a C string, and nothing new is loaded.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
    });
    match look_in(libc::RTLD_NEXT) {
        // A stack that came in by `dlopen(RTLD_LOCAL)`, as under Python, is not in that chain.
        next if next.is_null() && !handle.is_null() => look_in(handle),
        next => next,
    }
}

fn loaded_path(library: &str) -> Option<CString> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: The loader passes an object with a name, and the pointer given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `visit` takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths.into_iter().find(|path| {
        let file = path
            .to_bytes()
            .rsplit(|byte| *byte == b'/')
            .next()
            .unwrap_or_default();
        matches!(
            file.strip_prefix(library.as_bytes()),
            Some([b'.' | b'-', ..])
        )
    })
}
