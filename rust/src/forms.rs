//! The five ways to ask for a plain reduction, and reductions of maps.
//!
//! Each `unsafe` call passes on what `Raw` lends, and lists that its closure owns.

use crate::call::Raw;
use crate::error::{check, count, refuse};
use crate::expr::handles_of;
use crate::view::pointers_to;
use crate::{sys, Call, Code, Expr, Op, Result, View, ViewMut};
use std::mem::size_of;
use std::ptr;

/// Reduces `axes` of `x`. `y` has the other axes, with or without 1s in place of these.
pub fn reduce<'a>(op: Op, x: View<'a>, axes: &[i64], y: ViewMut<'a>) -> Call<'a> {
    let axes = axes.to_vec();
    Call::new([x], [y], move |c| unsafe {
        let (x, y) = (&c.inputs[0], &c.outputs[0]);
        sys::tenfold_reduce(op as i32, x, axes.as_ptr(), count(&axes), y, c.options, c.plan)
    })
}

/// Names each axis by a letter. Those that `d` lacks are reduced; the rest may come in any order.
pub fn reduce_modes<'a>(
    op: Op,
    a: View<'a>,
    a_modes: &str,
    d: ViewMut<'a>,
    d_modes: &str,
) -> Call<'a> {
    let given = [a_modes, d_modes].map(String::from);
    Call::fallible([a], [d], move |c| {
        let (a, d) = (&c.inputs[0], &c.outputs[0]);
        let labels = |modes: &str, rank: i32| {
            let labels: Vec<_> = modes.chars().map(|letter| letter as i32).collect();
            if count(&labels) == rank {
                return Ok(labels);
            }
            refuse(Code::InvalidArgument, format!("modes is {modes:?}; expected {rank} letters"))
        };
        let (from, to) = (labels(&given[0], a.rank)?, labels(&given[1], d.rank)?);
        check(unsafe {
            sys::tenfold_reduce_modes(
                op as i32,
                a,
                from.as_ptr(),
                d,
                to.as_ptr(),
                c.options,
                c.plan,
            )
        })
    })
}

/// Reads the start of the contiguous `x` as `[outer, length, inner]`, and writes `[outer, inner]`.
pub fn reduce_axis<'a>(op: Op, x: View<'a>, shape: [i64; 3], y: ViewMut<'a>) -> Call<'a> {
    let [outer, length, inner] = shape;
    Call::new([x], [y], move |c| unsafe {
        let (op, x, y, none) = (op as i32, &c.inputs[0], &c.outputs[0], ptr::null());
        sys::tenfold_reduce_axis(op, x, none, outer, length, inner, y, none, c.options, c.plan)
    })
}

/// Undoes a broadcast: each axis of `y` is 1 or that of `x`, and leading axes may be missing.
pub fn reduce_to<'a>(op: Op, x: View<'a>, y: ViewMut<'a>) -> Call<'a> {
    Call::new([x], [y], move |c| unsafe {
        sys::tenfold_reduce_to(op as i32, &c.inputs[0], &c.outputs[0], c.options, c.plan)
    })
}

/// Adds the sum of `x` to the one element of `out`.
pub fn sum_into<'a>(x: View<'a>, out: ViewMut<'a>) -> Call<'a> {
    Call::new([x], [out], |c| unsafe {
        sys::tenfold_sum_into(&c.inputs[0], &c.outputs[0], c.options, c.plan)
    })
}

type Entry = unsafe extern "C" fn(
    *const sys::tenfold_problem,
    *const sys::tenfold_options,
    *mut *mut sys::tenfold_plan,
) -> sys::tenfold_status;

/// # Safety
///
/// `functor` is null, or its code is sound for every pair of indices.
pub(crate) unsafe fn submit_problem(
    entry: Entry,
    c: &Raw<'_>,
    op: Op,
    axes: &[i64],
    map: &[Expr],
    functor: *const sys::tenfold_functor,
) -> Result<()> {
    let (inputs, outputs, map) = (pointers_to(c.inputs), pointers_to(c.outputs), handles_of(map)?);
    let problem = sys::tenfold_problem {
        size: size_of::<sys::tenfold_problem>(),
        op: op as i32,
        axis_count: count(axes),
        axes: axes.as_ptr(),
        inputs: inputs.as_ptr(),
        input_count: inputs.len(),
        outputs: outputs.as_ptr(),
        output_count: outputs.len(),
        map: map.as_ptr(),
        map_count: map.len(),
        functor,
    };
    check(entry(&problem, c.options, c.plan))
}

/// Reduces each expression of `map` to outputs of its own, in one pass.
///
/// With an empty map it reduces the inputs, which serves `Op::Vecdot` and the pairs of results.
pub fn map_reduce<'a>(
    op: Op,
    map: &[Expr],
    inputs: impl IntoIterator<Item = View<'a>>,
    axes: &[i64],
    outputs: impl IntoIterator<Item = ViewMut<'a>>,
) -> Call<'a> {
    let (map, axes) = (map.to_vec(), axes.to_vec());
    Call::fallible(inputs, outputs, move |c| unsafe {
        submit_problem(sys::tenfold_reduce_problem, c, op, &axes, &map, ptr::null())
    })
}
