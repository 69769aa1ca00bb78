// SPDX-License-Identifier: BSD-2-Clause

//! Keeps libgcc_s out of every process that this library is preloaded into.
//!
//! Rust's standard library needs it only to unwind a panic, which would abort here anyway. So the
//! unwinder's functions get definitions that abort. They are hidden, and replace nobody else's.

extern "C" fn abort() -> ! {
    std::process::abort()
}

std::arch::global_asm!(
    ".irp name, Backtrace, DeleteException, FindEnclosingFunction, GetCFA, GetDataRelBase, GetIP, \
        GetIPInfo, GetLanguageSpecificData, GetRegionStart, GetTextRelBase, RaiseException, \
        Resume, SetGR, SetIP",
    ".globl _Unwind_\\name",
    ".hidden _Unwind_\\name",
    ".set _Unwind_\\name, {abort}",
    ".endr",
    abort = sym abort,
);
