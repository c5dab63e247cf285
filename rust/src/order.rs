//! Selection and scans.
//!
//! Each `unsafe` call passes on what `Raw` lends, and lists that its closure owns.

use crate::error::count;
use crate::{sys, Call, Interpolation, View, ViewMut};

/// Which entries [`top_k`] gives. By default they are the largest, from the top.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection {
    /// Takes the smallest instead.
    pub smallest: bool,
    /// Gives them in the order of their indices.
    pub unsorted: bool,
}

/// The first `k` of a stable sort along `axis`. NaN ranks above all numbers.
pub fn top_k<'a>(
    x: View<'a>,
    k: i64,
    axis: i32,
    how: Selection,
    values: ViewMut<'a>,
    indices: ViewMut<'a>,
) -> Call<'a> {
    let (largest, sorted) = (i32::from(!how.smallest), i32::from(!how.unsorted));
    Call::new([x], [values, indices], move |c| unsafe {
        let (x, values, indices) = (&c.inputs[0], &c.outputs[0], &c.outputs[1]);
        sys::tenfold_top_k(x, k, axis, largest, sorted, values, indices, c.options, c.plan)
    })
}

/// The middle element, or the mean of the middle two.
pub fn median<'a>(x: View<'a>, axes: &[i64], y: ViewMut<'a>) -> Call<'a> {
    let axes = axes.to_vec();
    Call::new([x], [y], move |c| unsafe {
        let (x, y) = (&c.inputs[0], &c.outputs[0]);
        sys::tenfold_median(x, axes.as_ptr(), count(&axes), y, c.options, c.plan)
    })
}

/// As NumPy's. The first axis of `y` is that of `q`.
pub fn quantile<'a>(
    x: View<'a>,
    q: &[f64],
    axes: &[i64],
    method: Interpolation,
    y: ViewMut<'a>,
) -> Call<'a> {
    let (q, axes, method) = (q.to_vec(), axes.to_vec(), method as i32);
    Call::new([x], [y], move |c| unsafe {
        let (x, y, first, count) = (&c.inputs[0], &c.outputs[0], axes.as_ptr(), count(&axes));
        sys::tenfold_quantile(x, q.as_ptr(), q.len(), first, count, method, y, c.options, c.plan)
    })
}

/// Where a scan starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scan {
    /// With the identity, so that the result's axis is 1 longer.
    pub include_initial: bool,
    /// At the end of the axis.
    pub reverse: bool,
}

macro_rules! scans {
    ($($(#[$doc:meta])* $name:ident => $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<'a>(x: View<'a>, axis: i32, how: Scan, y: ViewMut<'a>) -> Call<'a> {
            let (initial, reverse) = (how.include_initial.into(), how.reverse.into());
            Call::new([x], [y], move |c| unsafe {
                sys::$function(&c.inputs[0], axis, initial, reverse, &c.outputs[0], c.options, c.plan)
            })
        }
    )*};
}
scans! {
    /// The sum up to each element. A longer axis changes no earlier bit.
    cumulative_sum => tenfold_cumulative_sum;
    /// The product up to each element.
    cumulative_prod => tenfold_cumulative_prod;
}
