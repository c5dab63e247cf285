//! Strided arrays that borrow their memory, and are checked against it when they are made.

use crate::error::{count, refuse};
use crate::{sys, Code, DType, Element, Result};
use std::marker::PhantomData;
use std::mem::size_of;
use std::os::raw::c_void;
use std::ptr;

/// Elements in a CUDA device's memory. Views borrow it as they borrow a slice.
pub struct DeviceSlice<T> {
    data: *mut T,
    length: usize,
    device: i32,
    stream: *mut c_void,
}

// SAFETY: it stands for its elements, which the host never touches.
unsafe impl<T: Element> Send for DeviceSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for DeviceSlice<T> {}

impl<T: Element> DeviceSlice<T> {
    /// A call runs on the stream of its first output, and returns once its work is enqueued.
    ///
    /// # Safety
    ///
    /// `data` must hold `length` elements on that device, until all work on them has finished. No
    /// other work may write them meanwhile, or read those that a call writes. `stream` must be
    /// null, or a stream of the device's primary context that lives as long.
    pub unsafe fn from_raw(data: *mut T, length: usize, device: i32, stream: *mut c_void) -> Self {
        Self { data, length, device, stream }
    }

    /// The address that it was made from.
    pub fn as_ptr(&self) -> *mut T {
        self.data
    }
}

mod sealed {
    use std::os::raw::c_void;

    /// The elements of some `Memory`.
    pub struct Extent<T> {
        pub data: *mut T,
        pub length: usize,
        pub device: Option<i32>,
        pub stream: *mut c_void,
    }

    pub trait Lends<T> {
        fn lend(&self) -> Extent<T>;
        fn lend_mut(&mut self) -> Extent<T>;
    }
}
use sealed::{Extent, Lends};

/// A slice, an array, a `Vec` or a [`DeviceSlice`].
pub trait Memory<T>: Lends<T> {}
impl<T, M: Lends<T> + ?Sized> Memory<T> for M {}

macro_rules! on_host {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Lends<T> for $type {
            fn lend(&self) -> Extent<T> {
                let data = self.as_ptr() as *mut T;
                Extent { data, length: self.len(), device: None, stream: ptr::null_mut() }
            }
            fn lend_mut(&mut self) -> Extent<T> {
                let length = self.len();
                Extent { data: self.as_mut_ptr(), length, device: None, stream: ptr::null_mut() }
            }
        }
    )*};
}
on_host!([T] [T], [T] Vec<T>, [T, const N: usize] [T; N]);

impl<T> Lends<T> for DeviceSlice<T> {
    fn lend(&self) -> Extent<T> {
        let Self { data, length, device, stream } = *self;
        Extent { data, length, device: Some(device), stream }
    }
    fn lend_mut(&mut self) -> Extent<T> {
        self.lend()
    }
}

/// All of a view that a plan depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    dtype: DType,
    pub shape: Vec<i64>,
    strides: Vec<i64>,
    device: Option<i32>,
    /// The number of groups, where these are the words of `Groups`.
    pub groups: Option<i64>,
}

/// An array that is read.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub(crate) data: *mut c_void,
    pub(crate) stream: *mut c_void,
    pub(crate) layout: Layout,
    memory: PhantomData<&'a ()>,
}

// SAFETY: it is a shared borrow of `Element`s, which are `Sync`.
unsafe impl Send for View<'_> {}
// SAFETY: as above.
unsafe impl Sync for View<'_> {}

/// An array that is written.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) View<'a>);

fn row_major(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1_isize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as isize);
    }
    strides
}

/// Whether every element lies among the first `length`.
fn fits(length: usize, first: usize, shape: &[usize], strides: &[isize]) -> bool {
    let (mut low, mut high) = (first as i128, first as i128);
    for (&extent, &stride) in shape.iter().zip(strides) {
        let end = if stride < 0 { &mut low } else { &mut high };
        *end = end.saturating_add((extent as i128 - 1).saturating_mul(stride as i128));
    }
    if shape.contains(&0) {
        first <= length
    } else {
        low >= 0 && high < length as i128
    }
}

impl<'a> View<'a> {
    /// The start of `memory`, in row-major order.
    pub fn new<T: Element>(memory: &'a (impl Memory<T> + ?Sized), shape: &[usize]) -> Result<Self> {
        Self::strided(memory, 0, shape, &row_major(shape))
    }

    /// Its element at index 0 is at `first`. Strides count elements, and may be 0 or negative.
    pub fn strided<T: Element>(
        memory: &'a (impl Memory<T> + ?Sized),
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        Self::checked(memory.lend(), first, shape, strides)
    }

    fn checked<T: Element>(
        Extent { data, length, device, stream }: Extent<T>,
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        if strides.len() != shape.len() {
            let message = format!("strides is {strides:?}; expected one for each of {shape:?}");
            return refuse(Code::InvalidArgument, message);
        }
        if !fits(length, first, shape, strides) {
            let given = format!("shape {shape:?} and strides {strides:?} from element {first}");
            let message = format!("a view has {given}; expected one within {length} elements");
            return refuse(Code::BufferTooSmall, message);
        }
        let words = T::DTYPE.degree() as i64;
        let layout = Layout {
            dtype: T::DTYPE,
            shape: shape.iter().map(|&extent| extent.try_into().unwrap_or(i64::MAX)).collect(),
            strides: strides.iter().map(|&stride| (stride as i64).saturating_mul(words)).collect(),
            device,
            groups: None,
        };
        Ok(Self { data: data.wrapping_add(first).cast(), stream, layout, memory: PhantomData })
    }

    /// It points into `self`.
    pub(crate) fn raw(&self) -> sys::tenfold_view {
        let Layout { dtype, shape, strides, device, .. } = &self.layout;
        sys::tenfold_view {
            size: size_of::<sys::tenfold_view>(),
            data: self.data,
            dtype: *dtype as i32,
            rank: count(shape),
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            device_kind: device.map_or(sys::TENFOLD_CPU, |_| sys::TENFOLD_CUDA),
            device_index: device.unwrap_or(0),
            ..Default::default()
        }
    }
}

impl<'a> ViewMut<'a> {
    /// As [`View::new`].
    pub fn new<T: Element>(
        memory: &'a mut (impl Memory<T> + ?Sized),
        shape: &[usize],
    ) -> Result<Self> {
        Self::strided(memory, 0, shape, &row_major(shape))
    }

    /// As [`View::strided`]. A call refuses one whose elements overlap.
    pub fn strided<T: Element>(
        memory: &'a mut (impl Memory<T> + ?Sized),
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        View::checked(memory.lend_mut(), first, shape, strides).map(Self)
    }
}

pub(crate) fn pointer_to<T>(value: Option<&T>) -> *const T {
    value.map_or(ptr::null(), |value| value)
}

pub(crate) fn pointers_to<T>(values: &[T]) -> Vec<*const T> {
    values.iter().map(|value| value as *const T).collect()
}
