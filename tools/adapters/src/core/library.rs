// SPDX-License-Identifier: BSD-2-Clause

//! The libraries that are loaded in this process.

use std::{
    env,
    ffi::{CStr, CString, c_int, c_void},
    mem::MaybeUninit,
    ops::Range,
    ptr::{NonNull, null_mut},
    slice,
};

/// A shared library, or the program itself.
#[derive(Clone, PartialEq)]
pub(crate) struct Library {
    /// Empty for the program.
    path: CString,
    span: Range<usize>,
    base: usize,
}

/// What the loader says of a library. It cannot be unloaded while one of these is lent out.
struct Loaded<'a> {
    base: usize,
    path: &'a CStr,
    headers: &'a [libc::Elf64_Phdr],
}

impl Loaded<'_> {
    /// Visits them in the order in which they were loaded, until `test` is true of one.
    fn any<F: FnMut(Loaded) -> bool>(mut test: F) -> bool {
        unsafe extern "C" fn visit<F: FnMut(Loaded) -> bool>(
            info: *mut libc::dl_phdr_info,
            _: usize,
            test: *mut c_void,
        ) -> c_int {
            // SAFETY: The loader describes an object, with a name and so many program headers, and
            // passes on the function that is given below.
            unsafe {
                (*test.cast::<F>())(Loaded {
                    base: (*info).dlpi_addr as usize,
                    path: CStr::from_ptr((*info).dlpi_name),
                    headers: slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
                })
                .into()
            }
        }
        // SAFETY: `visit` takes this function.
        unsafe { libc::dl_iterate_phdr(Some(visit::<F>), (&raw mut test).cast()) != 0 }
    }

    /// Each with its address.
    fn segments(&self) -> impl Iterator<Item = (usize, &libc::Elf64_Phdr)> {
        let loaded = self.headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded.map(|header| (self.base.wrapping_add(header.p_vaddr as usize), header))
    }

    fn span(&self) -> Option<Range<usize>> {
        self.segments()
            .map(|(start, header)| start..start + header.p_memsz as usize)
            .reduce(|first, next| first.start..next.end)
    }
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

impl Library {
    /// In the order in which they were loaded.
    pub(crate) fn all() -> Vec<Self> {
        let mut all = Vec::new();
        Loaded::any(|loaded| {
            let (path, base) = (loaded.path.into(), loaded.base);
            all.extend(loaded.span().map(|span| Self { path, span, base }));
            false
        });
        all
    }

    /// The program, and the libraries that were preloaded before ours.
    pub(crate) fn ahead_of_ours() -> impl Iterator<Item = Self> {
        Self::all().into_iter().take_while(|it| !it.is_ours())
    }

    /// This allocates nothing.
    pub(crate) fn is_any_named(stem: &str) -> bool {
        Loaded::any(|loaded| is_named(loaded.path, stem))
    }

    pub(crate) fn contains(&self, address: NonNull<c_void>) -> bool {
        self.span.contains(&address.addr().get())
    }

    pub(crate) fn containing(address: NonNull<c_void>) -> Option<Self> {
        Self::all().into_iter().find(|it| it.contains(address))
    }

    /// Whether the loader has bound it to the function `name` of a library that is named so.
    pub(crate) fn is_bound_to(&self, stem: &str, name: &CStr) -> bool {
        let homes: Vec<_> = Self::named(stem).collect();
        self.has_pointer(|word| homes.iter().any(|it| it.contains(word)) && is_symbol(word, name))
    }

    /// Whether a word of its initialised data, where the loader puts what it binds, passes `test`.
    fn has_pointer(&self, test: impl Fn(NonNull<c_void>) -> bool) -> bool {
        const WORD: usize = size_of::<usize>();
        let mut words = Vec::new();
        Loaded::any(|loaded| {
            let is_this = loaded.span().as_ref() == Some(&self.span);
            for (start, header) in loaded.segments() {
                if is_this && header.p_flags & libc::PF_W != 0 {
                    let end = (start + header.p_filesz as usize) / WORD * WORD;
                    // SAFETY: The word is aligned, and in a segment that is mapped.
                    let read = |at: usize| unsafe { (at as *const *mut c_void).read_volatile() };
                    words.extend((start.next_multiple_of(WORD)..end).step_by(WORD).map(read));
                }
            }
            is_this
        });
        words.into_iter().filter_map(NonNull::new).any(test)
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
        Self::frames().map(|(library, _)| library)
    }

    /// The same, each with the address that its call returns to.
    pub(crate) fn frames() -> impl Iterator<Item = (Self, usize)> {
        let mut returns = [null_mut(); 48];
        // SAFETY: It fills in no more than the array holds. The first call loads libgcc_s.
        unsafe { libc::backtrace(returns.as_mut_ptr(), returns.len() as c_int) };
        let all = Self::all();
        returns.into_iter().filter_map(move |address| {
            let address = NonNull::new(address)?;
            let library = all.iter().find(|library| library.contains(address))?;
            (!library.is_ours()).then(|| (library.clone(), address.addr().get()))
        })
    }

    /// The library's file, and the address that one of its own has in that file.
    pub(crate) fn locate(&self, address: usize) -> String {
        let file = match self.path.is_empty() {
            true => env::current_exe().unwrap_or_default().display().to_string(),
            false => self.path.to_string_lossy().into_owned(),
        };
        format!("{file}+{:#x}", address - self.base)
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
        file_name(&self.path)
    }

    pub(crate) fn is_named(&self, stem: &str) -> bool {
        is_named(&self.path, stem)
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

/// Whether the address is that of a symbol of this name.
fn is_symbol(address: NonNull<c_void>, name: &CStr) -> bool {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: Zeroes are a valid `Dl_info`. With the symbol's address, the loader gives its name.
    unsafe {
        libc::dladdr(address.as_ptr(), info.as_mut_ptr());
        let info = info.assume_init();
        info.dli_saddr == address.as_ptr() && CStr::from_ptr(info.dli_sname) == name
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
