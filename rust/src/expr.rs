//! Functions of elements, which the library computes as it loads.

use crate::error::check;
use crate::{sys, DType, Function, Op, Options, Result, Scalar};
use std::sync::Arc;
use std::{ops, ptr};

struct Node(*mut sys::tenfold_expr);

// SAFETY: the library's nodes never change, and count their owners atomically.
unsafe impl Send for Node {}
// SAFETY: as above.
unsafe impl Sync for Node {}

impl Drop for Node {
    fn drop(&mut self) {
        // SAFETY: the handle is this node's alone.
        unsafe { sys::tenfold_expr_destroy(self.0) }
    }
}

/// An expression, written with operators. A mistake in one is the error of the call that uses it.
///
/// ```
/// use tenfold::{Expr, Op, View, ViewMut};
///
/// let (a, b, mut error) = ([1.0, 5.0], [2.0, 3.0], [0.0]);
/// let gap = Expr::input(0) - Expr::input(1);
/// let inputs = [View::new(&a, &[2])?, View::new(&b, &[2])?];
/// let outputs = [ViewMut::new(&mut error, &[])?];
/// tenfold::map_reduce(Op::Sum, &[&gap * &gap / 2], inputs, &[0], outputs).run()?;
/// assert_eq!(error, [2.5]);
/// # Ok::<(), tenfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Expr(Result<Arc<Node>>);

pub(crate) fn handles_of(list: &[Expr]) -> Result<Vec<*const sys::tenfold_expr>> {
    list.iter().map(|each| each.0.as_ref().map(|node| node.0 as _).map_err(Clone::clone)).collect()
}

impl Expr {
    /// `make` is given live handles of `arguments`, and the place for a new one.
    fn of(
        arguments: &[Expr],
        make: impl FnOnce(&[*const sys::tenfold_expr], *mut *mut sys::tenfold_expr) -> i32,
    ) -> Self {
        Self(handles_of(arguments).and_then(|handles| {
            let mut handle = ptr::null_mut();
            check(make(&handles, &mut handle)).map(|()| Arc::new(Node(handle)))
        }))
    }

    /// The element of a call's input.
    pub fn input(index: i32) -> Self {
        // SAFETY: see `of`, as for each call below.
        Self::of(&[], |_, out| unsafe { sys::tenfold_expr_input(index, out) })
    }

    /// A number that each run may change. See [`Options::parameters`].
    pub fn parameter(index: i32) -> Self {
        Self::of(&[], |_, out| unsafe { sys::tenfold_expr_parameter(index, out) })
    }

    /// A function of one, two or three arguments.
    pub fn apply(function: Function, arguments: &[Expr]) -> Self {
        Self::of(arguments, |given, out| unsafe {
            sys::tenfold_expr_apply(function as i32, given.as_ptr(), given.len(), out)
        })
    }

    /// Converts it.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::of(std::slice::from_ref(self), |given, out| unsafe {
            sys::tenfold_expr_cast(given[0], dtype as i32, out)
        })
    }

    /// For [`fuse`](crate::fuse): its reduction over the call's axes.
    pub fn reduced(&self, op: Op) -> Self {
        Self::reduction(op, std::slice::from_ref(self), None, 0, &Options::default())
    }

    /// The same in general. `result` is 1 for the second of a pair. Of the options it reads
    /// `exact`, `skip_nan`, `correction` and `ord`.
    pub fn reduction(
        op: Op,
        operands: &[Expr],
        mask: Option<&Expr>,
        result: i32,
        options: &Options<'_>,
    ) -> Self {
        let arguments: Vec<_> = operands.iter().chain(mask).cloned().collect();
        Self::of(&arguments, |given, out| {
            let (count, dtype) = (operands.len(), ptr::null());
            let mask = given.get(count).copied().unwrap_or(ptr::null());
            options.lend(ptr::null_mut(), |options| unsafe {
                let first = given.as_ptr();
                sys::tenfold_expr_reduced(
                    op as i32, first, count, mask, dtype, result, options, out,
                )
            })
        })
    }
}

impl<T: Into<Scalar>> From<T> for Expr {
    fn from(constant: T) -> Self {
        Self::of(&[], |_, out| unsafe { sys::tenfold_expr_constant(&constant.into().0, out) })
    }
}

impl From<&Expr> for Expr {
    fn from(other: &Expr) -> Self {
        other.clone()
    }
}

macro_rules! binary {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        binary!(@one $trait $method $function [T: Into<Expr>] Expr, T);
        binary!(@one $trait $method $function [T: Into<Expr>] &Expr, T);
        binary!(@one $trait $method $function [] f64, Expr);
        binary!(@one $trait $method $function [] f64, &Expr);
        binary!(@one $trait $method $function [] i32, Expr);
        binary!(@one $trait $method $function [] i32, &Expr);
    )*};
    (@one $trait:ident $method:ident $function:ident [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$trait<$right> for $left {
            type Output = Expr;
            fn $method(self, other: $right) -> Expr {
                Expr::apply(Function::$function, &[Expr::from(self), Into::into(other)])
            }
        }
    };
}
binary!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);
binary!(BitAnd bitand BitwiseAnd, BitOr bitor BitwiseOr, BitXor bitxor BitwiseXor);

macro_rules! unary {
    ($($trait:ident $method:ident $function:ident for $type:ty),*) => {$(
        impl ops::$trait for $type {
            type Output = Expr;
            fn $method(self) -> Expr {
                Expr::apply(Function::$function, &[Expr::from(self)])
            }
        }
    )*};
}
unary!(Neg neg Negative for Expr, Neg neg Negative for &Expr);
unary!(Not not Invert for Expr, Not not Invert for &Expr);
