//! The caller's own code in place of inputs.

use crate::error::{count, refuse};
use crate::forms::submit_problem;
use crate::{sys, Call, Code, Element, Op, Options, Result, ViewMut};
use std::any::Any;
use std::ffi::CString;
use std::mem::size_of;
use std::os::raw::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Mutex;

struct Context<F> {
    closure: F,
    has_panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// `arguments` holds the address of a `Context<F>`. After a panic, all values are zero.
unsafe extern "C" fn trampoline<T, F, const WIDTH: usize>(
    arguments: *const c_void,
    output: i64,
    index: i64,
    values: *mut c_void,
) where
    F: Fn(usize, usize) -> [T; WIDTH],
{
    let context = &*arguments.cast::<*const Context<F>>().read_unaligned();
    let values = values.cast::<[T; WIDTH]>();
    if !context.has_panicked.load(Ordering::Relaxed) {
        let run = AssertUnwindSafe(|| (context.closure)(output as usize, index as usize));
        match panic::catch_unwind(run) {
            Ok(computed) => return values.write_unaligned(computed),
            Err(payload) => {
                context.has_panicked.store(true, Ordering::Relaxed);
                // Dropping another thread's payload could panic in turn.
                std::mem::forget(
                    context.panic.lock().map(|mut kept| kept.replace(payload)).ok().flatten(),
                );
            }
        }
    }
    values.cast::<u8>().write_bytes(0, size_of::<[T; WIDTH]>());
}

fn described<T: Element>(shape: &[i64], width: usize) -> sys::tenfold_functor {
    sys::tenfold_functor {
        size: size_of::<sys::tenfold_functor>(),
        shape: shape.as_ptr(),
        rank: count(shape),
        dtype: T::DTYPE as i32,
        // The library would take 0 for its default, and refuses -1.
        width: width.try_into().ok().filter(|&width| width != 0).unwrap_or(-1),
        ..Default::default()
    }
}

/// Reduces `closure(output, index)` on the CPU, each of its values to outputs of its own.
///
/// `axes` of `shape` are reduced, and both indices are row-major. Several threads call it, once for
/// each pair. If it panics, so does this, once the library has returned.
///
/// ```
/// # use tenfold::{Op, Options, ViewMut};
/// let mut total = [0_u64];
/// let outputs = [ViewMut::new(&mut total, &[])?];
/// tenfold::reduce_closure(Op::Sum, &[100], &[0], outputs, Options::default(), |_, i| [i as u64])?;
/// assert_eq!(total, [4950]);
/// # Ok::<(), tenfold::Error>(())
/// ```
///
/// So it cannot change what it captures without a lock:
///
/// ```compile_fail,E0277
/// # use tenfold::{Op, Options};
/// let calls = std::cell::Cell::new(0);
/// tenfold::reduce_closure(Op::Sum, &[9], &[0], [], Options::default(), |_, _| [calls.replace(1)]);
/// ```
pub fn reduce_closure<'a, T: Element, F, const WIDTH: usize>(
    op: Op,
    shape: &[i64],
    axes: &[i64],
    outputs: impl IntoIterator<Item = ViewMut<'a>>,
    options: Options<'a>,
    closure: F,
) -> Result<()>
where
    F: Fn(usize, usize) -> [T; WIDTH] + Sync,
{
    let context =
        Context { closure, has_panicked: AtomicBool::new(false), panic: Mutex::new(None) };
    let address: *const Context<F> = &context;
    let functor = sys::tenfold_functor {
        cpu: Some(trampoline::<T, F, WIDTH>),
        arguments: (&address as *const *const Context<F>).cast(),
        argument_bytes: size_of::<*const Context<F>>(),
        ..described::<T>(shape, WIDTH)
    };
    // SAFETY: the trampoline writes `WIDTH` values, and the context outlives the call.
    let result = unsafe { run(op, axes, outputs, options, functor) };
    match context.panic.into_inner() {
        Ok(Some(payload)) => panic::resume_unwind(payload),
        _ => result,
    }
}

/// The same on a GPU. `source` defines `struct Functor`, whose bytes are `arguments`, and which gives
/// `WIDTH` values of `T`.
///
/// # Safety
///
/// The source does its own loads and stores, which nothing checks.
pub unsafe fn reduce_cuda_functor<'a, T: Element, const WIDTH: usize>(
    op: Op,
    shape: &[i64],
    axes: &[i64],
    outputs: impl IntoIterator<Item = ViewMut<'a>>,
    options: Options<'a>,
    source: &str,
    arguments: &[u8],
) -> Result<()> {
    let source = CString::new(source)
        .or_else(|_| refuse(Code::InvalidArgument, "source has a NUL; expected text".into()))?;
    let functor = sys::tenfold_functor {
        cuda: source.as_ptr(),
        arguments: arguments.as_ptr().cast(),
        argument_bytes: arguments.len(),
        ..described::<T>(shape, WIDTH)
    };
    run(op, axes, outputs, options, functor)
}

unsafe fn run<'a>(
    op: Op,
    axes: &[i64],
    outputs: impl IntoIterator<Item = ViewMut<'a>>,
    options: Options<'a>,
    functor: sys::tenfold_functor,
) -> Result<()> {
    let axes = axes.to_vec();
    let call = Call::fallible([], outputs, move |c| {
        submit_problem(sys::tenfold_reduce_problem, c, op, &axes, &[], &functor)
    });
    call.with(options).run()
}
