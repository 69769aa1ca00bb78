// SPDX-License-Identifier: BSD-2-Clause

//! Finds the stacks' own functions, without linking to any stack. All of this takes the loader's
//! lock, except for a [`Symbol`] that has been found before.

use std::{
    ffi::{CStr, c_void},
    marker::PhantomData,
    mem::transmute_copy,
    ptr::{NonNull, null_mut},
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Release},
    },
};

use ummunotify_job::stacks::{Series, Stack};

use super::library::Library;

/// The library whose `name` our caller would have got without us. It stays loaded.
///
/// A stack that came in by `dlopen(RTLD_LOCAL)`, as under Python, is seen only by the libraries
/// that need it, and a process can hold several such copies.
pub(crate) fn provider(stem: &str, name: &CStr) -> Option<Library> {
    let mut places = Library::callers().chain(Library::named(stem));
    choose(places.find_map(|place| Some(place.find(name)?.1)), name)
}

/// The address that `library` would get for `name` without us. Its library stays loaded.
fn address(library: &Library, name: &CStr) -> Option<NonNull<c_void>> {
    let own = library.find(name).map(|(_, home)| home);
    Some(choose(own, name)?.find(name)?.0)
}

/// The loader prefers a library that all can see to the caller's own, unless that came too late.
fn choose(own: Option<Library>, name: &CStr) -> Option<Library> {
    Library::first_loaded(&[Library::next_with(name), own]).inspect(Library::keep)
}

/// What `library` would get for `name` without us.
///
/// # Safety
///
/// `T` is the type of a pointer to `name`.
pub(crate) unsafe fn symbol<T>(library: &Library, name: &CStr) -> Option<T> {
    const { assert!(size_of::<T>() == size_of::<*mut c_void>()) };
    // SAFETY: The caller vouches for the type, and the address stays good.
    address(library, name).map(|address| unsafe { transmute_copy(&address) })
}

/// The version of the copy of a stack that `library` belongs to.
pub(crate) fn series(library: &Library, stack: &Stack) -> Option<Series> {
    let address = address(library, stack.version_symbol)?;
    // SAFETY: That is the symbol that it reads, and its library stays loaded.
    unsafe { (stack.read_version)(address) }
}

/// A function or variable of a library of which a process has one copy. `T` is the type of its
/// address.
pub(crate) struct Symbol<T> {
    stem: &'static str,
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    _type: PhantomData<fn() -> T>,
}

impl<T: Copy> Symbol<T> {
    /// # Safety
    ///
    /// `T` is the type of a pointer to `name`.
    pub(crate) const unsafe fn new(stem: &'static str, name: &'static CStr) -> Self {
        assert!(size_of::<T>() == size_of::<*mut c_void>());
        Self {
            stem,
            name,
            address: AtomicPtr::new(null_mut()),
            _type: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<T> {
        self.found().or_else(|| self.search())
    }

    /// The symbol, if [`get`](Self::get) has found it.
    #[inline]
    pub(crate) fn found(&self) -> Option<T> {
        let address = NonNull::new(self.address.load(Acquire))?;
        // SAFETY: Whoever made this vouched for the type, and the library stays loaded.
        Some(unsafe { transmute_copy(&address) })
    }

    /// For a function that profilers stand in for too. One of those may be our caller, and must not
    /// be called again.
    #[inline]
    pub(crate) fn get_next(&self) -> Option<T> {
        let next = || self.take_from(&Library::next_with(self.name)?);
        self.found().or_else(|| next().or_else(|| self.search()))
    }

    #[cold]
    fn search(&self) -> Option<T> {
        self.take_from(&provider(self.stem, self.name)?)
    }

    #[cold]
    fn take_from(&self, library: &Library) -> Option<T> {
        library.keep();
        let (address, _) = library.find(self.name)?;
        self.address.store(address.as_ptr(), Release);
        self.found()
    }
}

/// Declares symbols: `NAME: Type = "libname", c"symbol";`. Each type must be the one in the stack's
/// header, as in an `unsafe extern` block.
macro_rules! symbols {
    (unsafe { $($visibility:vis $name:ident: $type:ty = $stem:literal, $symbol:expr;)* }) => {$(
        $visibility static $name: $crate::core::symbols::Symbol<$type> = {
            // SAFETY: The macro's user vouches for the type, by writing `unsafe`.
            unsafe { $crate::core::symbols::Symbol::new($stem, $symbol) }
        };
    )*};
}
pub(crate) use symbols;
