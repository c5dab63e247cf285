//! Functions that reduce and then apply, and their backward passes.
//!
//! Each `unsafe` call passes on what `Raw` lends, and lists that its closure owns.

use crate::error::count;
use crate::forms::submit_problem;
use crate::{sys, Call, Expr, Op, View, ViewMut};
use std::mem::size_of;
use std::ptr;

/// Gives each output the value of an expression, which may hold [`Expr::reduced`] over `axes`.
///
/// An output has the shape of all the inputs together, or that shape without those axes.
pub fn fuse<'a>(
    map: &[Expr],
    inputs: impl IntoIterator<Item = View<'a>>,
    axes: &[i64],
    outputs: impl IntoIterator<Item = ViewMut<'a>>,
) -> Call<'a> {
    let (map, axes) = (map.to_vec(), axes.to_vec());
    Call::fallible(inputs, outputs, move |c| unsafe {
        submit_problem(sys::tenfold_fuse, c, Op::Sum, &axes, &map, ptr::null())
    })
}

macro_rules! softmax {
    ($($(#[$doc:meta])* $name:ident($($input:ident: $place:literal),*) => $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<'a>($($input: View<'a>,)* axes: &[i64], out: ViewMut<'a>) -> Call<'a> {
            let axes = axes.to_vec();
            Call::new([$($input),*], [out], move |c| unsafe {
                let (first, count, out) = (axes.as_ptr(), count(&axes), &c.outputs[0]);
                sys::$function($(&c.inputs[$place],)* first, count, out, c.options, c.plan)
            })
        }
    )*};
}
softmax! {
    /// `exp(x) / sum(exp(x))`. Elements that a mask leaves out give 0.
    softmax(x: 0) => tenfold_softmax;
    /// The logarithm of [`softmax`].
    log_softmax(x: 0) => tenfold_log_softmax;
    /// The input's gradient, from the result `y` and its gradient.
    softmax_backward(y: 0, grad: 1) => tenfold_softmax_backward;
    /// The input's gradient, from the result `y` and its gradient.
    log_softmax_backward(y: 0, grad: 1) => tenfold_log_softmax_backward;
}

/// `x / sqrt(mean(x^2) + eps) * weight`
pub fn rms_norm<'a>(
    x: View<'a>,
    weight: Option<View<'a>>,
    axes: &[i64],
    eps: f64,
    y: ViewMut<'a>,
) -> Call<'a> {
    let axes = axes.to_vec();
    Call::new([x].into_iter().chain(weight), [y], move |c| unsafe {
        let (x, weight, y) = (&c.inputs[0], c.input(1, true), &c.outputs[0]);
        sys::tenfold_rms_norm(x, weight, axes.as_ptr(), count(&axes), eps, y, c.options, c.plan)
    })
}

/// `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`
pub fn layer_norm<'a>(
    x: View<'a>,
    weight: Option<View<'a>>,
    bias: Option<View<'a>>,
    axes: &[i64],
    eps: f64,
    y: ViewMut<'a>,
) -> Call<'a> {
    let (axes, weighted) = (axes.to_vec(), weight.is_some());
    Call::new([x].into_iter().chain(weight).chain(bias), [y], move |c| unsafe {
        let (weight, bias) = (c.input(1, weighted), c.input(1 + usize::from(weighted), true));
        let (x, first, count, y) = (&c.inputs[0], axes.as_ptr(), count(&axes), &c.outputs[0]);
        sys::tenfold_layer_norm(x, weight, bias, first, count, eps, y, c.options, c.plan)
    })
}

/// Where a norm's backward pass writes. Those that are `None` are not worked out.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct NormGradients<'a> {
    pub x: Option<ViewMut<'a>>,
    pub weight: Option<ViewMut<'a>>,
    pub bias: Option<ViewMut<'a>>,
}

/// The gradients of [`layer_norm`].
pub fn layer_norm_backward<'a>(
    x: View<'a>,
    grad: View<'a>,
    weight: Option<View<'a>>,
    axes: &[i64],
    eps: f64,
    gradients: NormGradients<'a>,
) -> Call<'a> {
    let (axes, NormGradients { x: for_x, weight: for_weight, bias }) = (axes.to_vec(), gradients);
    let (has_x, has_weight) = (for_x.is_some(), for_weight.is_some());
    let outputs = for_x.into_iter().chain(for_weight).chain(bias);
    Call::new([x, grad].into_iter().chain(weight), outputs, move |c| unsafe {
        sys::tenfold_layer_norm_backward(
            &c.inputs[0],
            &c.inputs[1],
            c.input(2, true),
            axes.as_ptr(),
            count(&axes),
            eps,
            c.output(0, has_x),
            c.output(has_x.into(), has_weight),
            c.output(usize::from(has_x) + usize::from(has_weight), true),
            c.options,
            c.plan,
        )
    })
}

/// The gradients of [`rms_norm`]. Those that are `None` are not worked out.
pub fn rms_norm_backward<'a>(
    x: View<'a>,
    grad: View<'a>,
    weight: Option<View<'a>>,
    axes: &[i64],
    eps: f64,
    for_x: Option<ViewMut<'a>>,
    for_weight: Option<ViewMut<'a>>,
) -> Call<'a> {
    let (axes, has_x) = (axes.to_vec(), for_x.is_some());
    let outputs = for_x.into_iter().chain(for_weight);
    Call::new([x, grad].into_iter().chain(weight), outputs, move |c| unsafe {
        sys::tenfold_rms_norm_backward(
            &c.inputs[0],
            &c.inputs[1],
            c.input(2, true),
            axes.as_ptr(),
            count(&axes),
            eps,
            c.output(0, has_x),
            c.output(has_x.into(), true),
            c.options,
            c.plan,
        )
    })
}

/// How [`cross_entropy`] treats its labels.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    /// A label whose loss is 0, by default -100.
    pub ignore_index: i64,
    /// The share of the target that is spread evenly over all classes.
    pub label_smoothing: f64,
    /// On a GPU, waits and refuses a label that is out of range. Otherwise its loss is NaN.
    pub check: bool,
}

impl Default for Loss {
    fn default() -> Self {
        Self { ignore_index: -100, label_smoothing: 0.0, check: false }
    }
}

impl Loss {
    /// It points into `self`.
    fn raw(&self) -> sys::tenfold_loss {
        sys::tenfold_loss {
            size: size_of::<sys::tenfold_loss>(),
            ignore_index: &self.ignore_index,
            label_smoothing: self.label_smoothing,
            check: self.check.into(),
        }
    }
}

/// `-log_softmax(logits)` at each row's label.
pub fn cross_entropy<'a>(
    logits: View<'a>,
    labels: View<'a>,
    axis: i32,
    how: Loss,
    losses: ViewMut<'a>,
) -> Call<'a> {
    Call::new([logits, labels], [losses], move |c| unsafe {
        let (logits, labels, out) = (&c.inputs[0], &c.inputs[1], &c.outputs[0]);
        sys::tenfold_cross_entropy(logits, labels, axis, &how.raw(), out, c.options, c.plan)
    })
}

/// The logits' gradient, from that of each loss.
pub fn cross_entropy_backward<'a>(
    logits: View<'a>,
    labels: View<'a>,
    grad: View<'a>,
    axis: i32,
    how: Loss,
    out: ViewMut<'a>,
) -> Call<'a> {
    Call::new([logits, labels, grad], [out], move |c| unsafe {
        let (x, labels, grad, out) = (&c.inputs[0], &c.inputs[1], &c.inputs[2], &c.outputs[0]);
        let how = how.raw();
        sys::tenfold_cross_entropy_backward(x, labels, grad, axis, &how, out, c.options, c.plan)
    })
}
