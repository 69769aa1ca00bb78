// SPDX-License-Identifier: GPL-2.0

//! Errors, as the numbers that system calls return.

use core::num::NonZeroU16;

/// An errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Error(NonZeroU16);

pub(crate) type Result<T = (), E = Error> = core::result::Result<T, E>;

// These are `asm-generic`'s numbers, which both supported architectures use.
pub(crate) const EPERM: Error = Error::numbered(1);
pub(crate) const ENOENT: Error = Error::numbered(2);
pub(crate) const EINTR: Error = Error::numbered(4);
pub(crate) const ENXIO: Error = Error::numbered(6);
pub(crate) const E2BIG: Error = Error::numbered(7);
pub(crate) const EBADF: Error = Error::numbered(9);
pub(crate) const EAGAIN: Error = Error::numbered(11);
pub(crate) const ENOMEM: Error = Error::numbered(12);
pub(crate) const EFAULT: Error = Error::numbered(14);
pub(crate) const EBUSY: Error = Error::numbered(16);
pub(crate) const EEXIST: Error = Error::numbered(17);
pub(crate) const EINVAL: Error = Error::numbered(22);
pub(crate) const EMFILE: Error = Error::numbered(24);
pub(crate) const ENOTTY: Error = Error::numbered(25);
pub(crate) const ENOSPC: Error = Error::numbered(28);
pub(crate) const ENODATA: Error = Error::numbered(61);
pub(crate) const ESTALE: Error = Error::numbered(116);
pub(crate) const ERESTARTNOINTR: Error = Error::numbered(513);

impl Error {
    const fn numbered(number: u16) -> Self {
        Self(NonZeroU16::MIN.saturating_add(number - 1))
    }

    /// From a negative errno. Anything else is taken as `EINVAL`.
    pub(super) fn new(errno: i32) -> Self {
        match errno {
            -4095..0 => Self::numbered(-errno as u16),
            _ => EINVAL,
        }
    }

    /// For the result of a C function that returns 0 or a negative errno.
    pub(super) fn check(status: i32) -> Result {
        match status {
            0.. => Ok(()),
            errno => Err(Self::new(errno)),
        }
    }

    /// The negative errno.
    pub(super) fn errno(self) -> i32 {
        -i32::from(self.0.get())
    }
}
