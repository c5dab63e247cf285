//! What any call may be given beside its arrays.

use crate::view::pointer_to;
use crate::{sys, DType, Function, Scalar, View};
use std::mem::size_of;
use std::os::raw::c_void;

/// Write `Options { exact: true, ..Options::default() }`, so that later fields break nothing.
#[derive(Clone, Default)]
pub struct Options<'a> {
    /// Gives the true result rounded once, and so the same bits on every device.
    pub exact: bool,
    /// Booleans that broadcast. False elements are left out.
    pub mask: Option<View<'a>>,
    /// For means and variances: real numbers that broadcast, and say how often each element counts.
    pub weights: Option<View<'a>>,
    /// One more element.
    pub initial: Option<Scalar>,
    /// Leaves out NaN.
    pub skip_nan: bool,
    /// A variance divides by the count less this.
    pub correction: f64,
    /// The order of a norm, by default 2.
    pub ord: Option<f64>,
    /// The output becomes `alpha * reduce(op_a(x)) + beta * op_c(addend)`. By default 1.
    pub alpha: Option<Scalar>,
    /// By default 0, with which the addend is not read.
    pub beta: Option<Scalar>,
    /// Is applied to each element.
    pub op_a: Option<Function>,
    /// Is applied to the addend.
    pub op_c: Option<Function>,
    /// By default the output.
    pub addend: Option<View<'a>>,
    /// Accumulates in this type or a wider one.
    pub compute: Option<DType>,
    /// The values of [`Expr::parameter`](crate::Expr::parameter).
    pub parameters: &'a [Scalar],
    /// On a GPU, waits and refuses a bad offset or key, as the CPU always does.
    pub check_indices: bool,
}

pub(crate) fn raw_scalars(scalars: &[Scalar]) -> Vec<sys::tenfold_scalar> {
    scalars.iter().map(|scalar| scalar.0).collect()
}

pub(crate) fn raw_scalar(scalar: &Option<Scalar>) -> *const sys::tenfold_scalar {
    pointer_to(scalar.as_ref().map(|scalar| &scalar.0))
}

impl Options<'_> {
    /// Lends them in C's form, whose pointers are good until `body` returns.
    pub(crate) fn lend<R>(
        &self,
        stream: *mut c_void,
        body: impl FnOnce(&sys::tenfold_options) -> R,
    ) -> R {
        let [mask, weights, addend] =
            [&self.mask, &self.weights, &self.addend].map(|view| view.as_ref().map(View::raw));
        let compute = self.compute.map(|dtype| dtype as i32);
        let parameters = raw_scalars(self.parameters);
        body(&sys::tenfold_options {
            size: size_of::<sys::tenfold_options>(),
            stream,
            r#where: pointer_to(mask.as_ref()),
            weights: pointer_to(weights.as_ref()),
            addend: pointer_to(addend.as_ref()),
            initial: raw_scalar(&self.initial),
            alpha: raw_scalar(&self.alpha),
            beta: raw_scalar(&self.beta),
            parameters: parameters.as_ptr(),
            parameter_count: parameters.len(),
            compute: pointer_to(compute.as_ref()),
            ord: pointer_to(self.ord.as_ref()),
            correction: self.correction,
            mode: if self.exact { sys::TENFOLD_EXACT } else { sys::TENFOLD_DETERMINISTIC },
            skip_nan: self.skip_nan.into(),
            op_a: self.op_a.unwrap_or(Function::Identity) as i32,
            op_c: self.op_c.unwrap_or(Function::Identity) as i32,
            check_indices: self.check_indices.into(),
            ..Default::default()
        })
    }
}
