//! A reduction carried across chunks, devices and processes.

use crate::error::{check, count};
use crate::view::pointer_to;
use crate::{sys, DType, Op, Options, Result, Scalar, View, ViewMut};
use std::os::raw::c_void;
use std::{ptr, slice};

/// Those that [`Options`] has too mean the same.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct AccumulatorOptions<'a> {
    pub exact: bool,
    pub initial: Option<Scalar>,
    pub skip_nan: bool,
    pub correction: f64,
    pub ord: Option<f64>,
    /// The result's type, if it is not the operation's own.
    pub dtype: Option<DType>,
    /// The whole's, along the reduced axes. Indices need them if chunks are cut along several.
    pub extents: &'a [i64],
}

/// Holds one state for each output, on the device of its first chunk.
#[derive(Debug)]
pub struct Accumulator(*mut sys::tenfold_accumulator);

// SAFETY: any one thread may use it at a time.
unsafe impl Send for Accumulator {}

impl Accumulator {
    /// `axes` of `None` means all.
    pub fn new(op: Op, axes: Option<&[i64]>, how: &AccumulatorOptions<'_>) -> Result<Self> {
        let AccumulatorOptions { exact, initial, skip_nan, correction, ord, dtype, extents } = *how;
        let options = Options { exact, initial, skip_nan, correction, ord, ..Options::default() };
        let (dtype, mut handle) = (dtype.map(|dtype| dtype as i32), ptr::null_mut());
        // SAFETY: each list comes with its length.
        check(options.lend(ptr::null_mut(), |options| unsafe {
            sys::tenfold_accumulator_create(
                op as i32,
                axes.map_or(ptr::null(), <[i64]>::as_ptr),
                axes.map_or(-1, count),
                pointer_to(dtype.as_ref()),
                extents.as_ptr(),
                count(extents),
                options,
                &mut handle,
            )
        }))?;
        Ok(Self(handle))
    }

    /// Takes in a chunk that follows the last one along the first reduced axis.
    pub fn update(&mut self, x: &View<'_>) -> Result<()> {
        self.update_with(x, None, None, &Options::default())
    }

    /// The same with a dot product's `second` input, with the chunk's `origin` along the reduced
    /// axes, or with the `mask` and `weights` of some options.
    pub fn update_with(
        &mut self,
        x: &View<'_>,
        second: Option<&View<'_>>,
        origin: Option<&[i64]>,
        options: &Options<'_>,
    ) -> Result<()> {
        let second = second.map(View::raw);
        let (first, count) = (origin.map_or(ptr::null(), <[i64]>::as_ptr), origin.map_or(0, count));
        // SAFETY: the views are checked, and the list comes with its length.
        check(options.lend(x.stream, |options| unsafe {
            let second = pointer_to(second.as_ref());
            sys::tenfold_accumulator_update(self.0, &x.raw(), second, first, count, options)
        }))
    }

    /// Takes in what `other` has seen, which follows ours unless it was placed by origins.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        // SAFETY: both handles are live.
        check(unsafe { sys::tenfold_accumulator_merge(self.0, other.0, ptr::null_mut()) })
    }

    /// Writes the result so far. `second` is for an operation with two.
    pub fn result(&self, y: ViewMut<'_>, second: Option<ViewMut<'_>>) -> Result<()> {
        let raw = second.as_ref().map(|view| view.0.raw());
        // SAFETY: the views are checked, and borrowed for writing.
        check(unsafe {
            sys::tenfold_accumulator_result(
                self.0,
                &y.0.raw(),
                pointer_to(raw.as_ref()),
                y.0.stream,
            )
        })
    }

    /// Its state, in a format that every later release opens.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        unsafe extern "C" fn append(saved: *mut c_void, bytes: *const c_void, count: usize) {
            (*saved.cast::<Vec<u8>>()).extend(slice::from_raw_parts(bytes.cast::<u8>(), count));
        }
        let mut saved = Vec::new();
        let place: *mut Vec<u8> = &mut saved;
        // SAFETY: the sink is called only during the call, with bytes that are not empty.
        check(unsafe { sys::tenfold_accumulator_save(self.0, Some(append), place.cast()) })?;
        Ok(saved)
    }

    /// Restores a state on the CPU. A damaged one is refused.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (first, mut handle) = (bytes.as_ptr().cast(), ptr::null_mut());
        // SAFETY: the bytes come with their length.
        check(unsafe { sys::tenfold_accumulator_load(first, bytes.len(), &mut handle) })?;
        Ok(Self(handle))
    }
}

impl Drop for Accumulator {
    fn drop(&mut self) {
        // SAFETY: the handle is this accumulator's alone.
        unsafe { sys::tenfold_accumulator_destroy(self.0) }
    }
}
