// SPDX-License-Identifier: BSD-2-Clause

//! The function that a caller would have reached without us.

use std::{
    ffi::{CStr, c_char},
    marker::PhantomData,
    mem::transmute_copy,
    sync::{
        RwLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use super::library::{self, Library};

const ROWS: usize = 64;
const WAYS: usize = 4;
/// No two libraries share so many aligned bytes.
const SMALLEST_PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
struct Question {
    name: usize,
    caller_page: usize,
    unloads: u64,
}

/// Recent answers. Nobody waits for this lock, since the search can always be made again.
static ANSWERS: RwLock<[[(Question, usize); WAYS]; ROWS]> = RwLock::new(
    [[(
        Question {
            name: 0,
            caller_page: 0,
            unloads: 0,
        },
        0,
    ); WAYS]; ROWS],
);
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Call this where the use of a library begins, as when it makes a cache, a domain or a window.
pub(crate) fn forget_unloaded() {
    UNLOADS.store(Library::find(|it| Some(it.unloads)).unwrap_or(0), Relaxed);
}

/// The first definition behind ours, and whether there is another.
fn survey(name: &CStr) -> (Option<usize>, bool) {
    let mut first = None;
    let has_another = Library::any(|library| {
        let address = library.definition(name).filter(|_| library.is_behind_ours);
        address.is_some_and(|address| *first.get_or_insert(address) != address)
    });
    (first, has_another)
}

/// For `old-glibc.c`. It gives 0 if no library has the function.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_definition(name: *const c_char) -> usize {
    // SAFETY: Our caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    Library::find(|it| it.definition(name).filter(|_| it.is_behind_ours)).unwrap_or(0)
}

/// A library that came in by `dlopen(RTLD_LOCAL)`, as under Python, is seen only by those that need
/// it. The loader prefers one that all can see, unless that came too late.
#[cold]
fn search(name: &CStr, caller: usize) -> Option<usize> {
    let (first, has_another) = survey(name);
    if !has_another {
        return first;
    }
    // SAFETY: `dlsym` takes this handle.
    let global = unsafe { library::search(libc::RTLD_NEXT, name) };
    let own = Library::containing(caller).and_then(|caller| caller.search(name));
    // Up to glibc 2.35, `RTLD_NEXT` gives a symbol's oldest version. So only its library counts.
    let chosen = Library::find(|library| {
        let is_candidate = [global, own]
            .iter()
            .flatten()
            .any(|it| library.span.contains(it));
        library
            .definition(name)
            .filter(|_| is_candidate && library.is_behind_ours)
    });
    chosen.or(first)
}

/// The address that the code at `caller` would get for `name`.
pub(crate) fn find(name: &'static CStr, caller: usize) -> Option<usize> {
    let question = Question {
        name: name.as_ptr().addr(),
        caller_page: caller / SMALLEST_PAGE,
        unloads: UNLOADS.load(Relaxed),
    };
    let row = (question.name ^ question.caller_page) % ROWS;
    if let Ok(answers) = ANSWERS.try_read() {
        if let Some((_, address)) = answers[row].iter().find(|it| it.0 == question) {
            return Some(*address);
        }
    }
    let address = search(name, caller)?;
    if let Ok(mut answers) = ANSWERS.try_write() {
        answers[row].rotate_right(1);
        answers[row][0] = (question, address);
    }
    Some(address)
}

/// A function or variable of another library's. `T` is the type of its address.
pub(crate) struct Symbol<T> {
    pub(crate) name: &'static CStr,
    _type: PhantomData<fn() -> T>,
}

impl<T: Copy> Symbol<T> {
    /// # Safety
    ///
    /// `T` is the type of a pointer to `name`.
    pub(crate) const unsafe fn new(name: &'static CStr) -> Self {
        assert!(size_of::<T>() == size_of::<usize>());
        Self {
            name,
            _type: PhantomData,
        }
    }

    fn typed(&self, address: Option<usize>) -> Option<T> {
        // SAFETY: Whoever made this vouched for the type.
        address.map(|address| unsafe { transmute_copy(&address) })
    }

    pub(crate) fn for_caller(&self, caller: usize) -> Option<T> {
        self.typed(find(self.name, caller))
    }

    pub(crate) fn in_library(&self, library: &Library) -> Option<T> {
        self.typed(library.definition(self.name))
    }

    pub(crate) fn first(&self) -> Option<T> {
        self.typed(survey(self.name).0)
    }

    /// `None` if several libraries have it.
    pub(crate) fn only(&self) -> Option<T> {
        let (first, has_another) = survey(self.name);
        self.typed(first.filter(|_| !has_another))
    }
}

/// Declares symbols: `NAME: Type = c"symbol";`. Each type must be the one in the library's header,
/// as in an `unsafe extern` block.
macro_rules! symbols {
    (unsafe { $($visibility:vis $name:ident: $type:ty = $symbol:expr;)* }) => {$(
        $visibility const $name: $crate::loader::Symbol<$type> = {
            // SAFETY: The macro's user vouches for the type, by writing `unsafe`.
            unsafe { $crate::loader::Symbol::new($symbol) }
        };
    )*};
}
pub(crate) use symbols;

/// A function that serves every caller, for calls that cannot afford to ask who that is.
pub(crate) struct Shortcut<T>(AtomicUsize, PhantomData<fn() -> T>);

impl<T: Copy> Shortcut<T> {
    pub(crate) const fn new() -> Self {
        assert!(size_of::<T>() == size_of::<usize>());
        Self(AtomicUsize::new(0), PhantomData)
    }

    pub(crate) fn set(&self, function: Option<T>) {
        // SAFETY: A `T` is a word.
        let address = function.map_or(0, |it| unsafe { transmute_copy(&it) });
        self.0.store(address, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<T> {
        let address = Some(self.0.load(Relaxed)).filter(|address| *address != 0);
        // SAFETY: `set` made the word from a `T`.
        address.map(|address| unsafe { transmute_copy(&address) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// glibc has two versions of the last two, and `dlsym` gives the default one.
    #[test]
    fn the_tables_give_what_the_loader_gives() {
        for name in [c"getenv", c"nothing_has_this_name", c"realpath", c"glob"] {
            // SAFETY: `dlsym` takes this handle.
            let expected = unsafe { library::search(libc::RTLD_DEFAULT, name) };
            assert_eq!(find(name, 0), expected, "{name:?}");
            assert_eq!(find(name, 0), expected, "{name:?}, remembered");
        }
    }

    #[test]
    fn a_binding_is_where_a_call_goes() {
        let ours = Library::find(|it| it.is_ours().then_some(it)).unwrap();
        assert_eq!(ours.binding(c"dlsym"), find(c"dlsym", 0));
        assert_eq!(ours.binding(c"glob"), None);
    }
}
