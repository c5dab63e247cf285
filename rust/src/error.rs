//! Statuses as `Result`s.

use crate::{sys, Code};
use std::ffi::CStr;
use std::fmt;

/// A refusal or a failure. A call that is refused writes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Its kind.
    pub code: Code,
    /// Names the argument, its value, and what was expected.
    pub message: String,
}

/// What every function that can fail returns.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn refuse<T>(code: Code, message: String) -> Result<T> {
    Err(Error { code, message })
}

pub(crate) fn check(status: sys::tenfold_status) -> Result<()> {
    if status == sys::TENFOLD_OK {
        return Ok(());
    }
    // SAFETY: the text lives until this thread's next failure.
    let message = unsafe { CStr::from_ptr(sys::tenfold_last_error()) };
    refuse(status.try_into().unwrap_or(Code::Internal), message.to_string_lossy().into_owned())
}

/// The length of a list, for an argument of 32 bits. The library refuses one that is so long.
pub(crate) fn count<T>(list: &[T]) -> i32 {
    list.len().try_into().unwrap_or(i32::MAX)
}
