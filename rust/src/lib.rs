//! Tensor reductions for CUDA GPUs and CPUs, at memory speed, with the same bits every time.
//!
//! Each function gathers [`View`]s of slices into a [`Call`], which is then run or planned.
//!
//! ```
//! use tenfold::{Op, Options, View, ViewMut};
//!
//! let x = [1e100, 1.0, -1e100, 1.0, 2.0, 3.0];
//! let mut sums = [0.0; 2];
//! tenfold::reduce(Op::Sum, View::new(&x, &[2, 3])?, &[1], ViewMut::new(&mut sums, &[2])?)
//!     .with(Options { exact: true, ..Options::default() })
//!     .run()?;
//! assert_eq!(sums, [1.0, 6.0]);
//! # Ok::<(), tenfold::Error>(())
//! ```
//!
//! An output cannot alias an input:
//!
//! ```compile_fail,E0502
//! # use tenfold::{Op, View, ViewMut};
//! let mut x = [1.0, 2.0];
//! tenfold::reduce(Op::Sum, View::new(&x, &[2])?, &[], ViewMut::new(&mut x, &[2])?).run()?;
//! # Ok::<(), tenfold::Error>(())
//! ```
//!
//! Nor can it alias another output:
//!
//! ```compile_fail,E0499
//! # use tenfold::{Op, View, ViewMut};
//! let (x, mut y) = ([1.0, 2.0], [0.0]);
//! let both = [ViewMut::new(&mut y, &[])?, ViewMut::new(&mut y, &[])?];
//! tenfold::map_reduce(Op::Minmax, &[], [View::new(&x, &[2])?], &[0], both).run()?;
//! # Ok::<(), tenfold::Error>(())
//! ```
//!
//! A call cannot outlive its memory:
//!
//! ```compile_fail,E0505
//! # use tenfold::{Op, View, ViewMut};
//! let (x, mut y) = (vec![1.0, 2.0], [0.0]);
//! let call = tenfold::reduce(Op::Sum, View::new(&x, &[2])?, &[0], ViewMut::new(&mut y, &[])?);
//! drop(x);
//! call.run()?;
//! # Ok::<(), tenfold::Error>(())
//! ```
#![warn(missing_docs)]

mod accumulator;
mod call;
mod element;
mod error;
mod expr;
mod forms;
mod functor;
mod fused;
mod groups;
mod names;
mod options;
mod order;
mod plan;
pub mod sys;
mod view;

pub use accumulator::{Accumulator, AccumulatorOptions};
pub use call::Call;
pub use element::*;
pub use error::{Error, Result};
pub use expr::Expr;
pub use forms::*;
pub use functor::{reduce_closure, reduce_cuda_functor};
pub use fused::*;
pub use groups::*;
pub use names::{Code, DType, Function, Interpolation, Op};
pub use options::Options;
pub use order::*;
pub use plan::{Operands, Plan};
pub use view::{DeviceSlice, Memory, View, ViewMut};

/// Sets the number of threads that CPU reductions use. It changes no bit.
pub fn set_num_threads(count: i32) -> Result<()> {
    // SAFETY: it takes no pointer.
    error::check(unsafe { sys::tenfold_set_num_threads(count) })
}
