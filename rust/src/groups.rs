//! Reductions of segments, of the slices that share a key, and of whole arrays.
//!
//! Each `unsafe` call passes on what `Raw` lends. `second` is for an operation with two results.

use crate::error::check;
use crate::view::pointers_to;
use crate::{sys, Call, Op, Options, Result, View, ViewMut};

/// Entry i along the outputs' `axis` reduces the slice from `offsets[i]` up to `offsets[i + 1]`.
pub fn reduce_segments<'a>(
    op: Op,
    x: View<'a>,
    offsets: View<'a>,
    axis: i32,
    out: ViewMut<'a>,
    second: Option<ViewMut<'a>>,
) -> Call<'a> {
    let mut call = Call::new([x], [out].into_iter().chain(second), move |c| unsafe {
        let (op, x, out, second) = (op as i32, &c.inputs[0], &c.outputs[0], c.output(1, true));
        sys::tenfold_reduce_segments(op, x, c.indices, axis, out, second, c.options, c.plan)
    });
    call.indices = Some(offsets);
    call
}

/// Entry k along the outputs' `axis` reduces the slices whose key is k. Negative keys are left out.
///
/// `keys` may be what [`group_keys`] gave.
pub fn reduce_by_key<'a>(
    op: Op,
    x: View<'a>,
    keys: View<'a>,
    axis: i32,
    out: ViewMut<'a>,
    second: Option<ViewMut<'a>>,
) -> Call<'a> {
    let groups = keys.layout.groups;
    let mut call = Call::new([x], [out].into_iter().chain(second), move |c| unsafe {
        let (op, x, out, second) = (op as i32, &c.inputs[0], &c.outputs[0], c.output(1, true));
        let (keys, options, plan) = (c.indices, c.options, c.plan);
        match groups {
            Some(n) => {
                sys::tenfold_reduce_by_groups(op, x, keys, n, axis, out, second, options, plan)
            }
            None => sys::tenfold_reduce_by_key(op, x, keys, axis, out, second, options, plan),
        }
    });
    call.indices = Some(keys);
    call
}

/// The `i32`s that [`group_keys`] needs for `length` keys in `size` groups.
pub fn group_words(length: i64, size: i64) -> Result<usize> {
    let mut count = 0;
    // SAFETY: it writes one integer.
    check(unsafe { sys::tenfold_group_words(length, size, &mut count) })?;
    Ok(count as usize)
}

/// Groups keys below `size` once, in `words`. The result stands for them in [`reduce_by_key`].
///
/// It goes on borrowing the words, so nothing can change them:
///
/// ```compile_fail,E0506
/// # use tenfold::{View, ViewMut};
/// let mut words = [0; 8];
/// let groups = tenfold::group_keys(&View::new(&[1, 0], &[2])?, 2, ViewMut::new(&mut words, &[7])?)?;
/// words[0] = 99;
/// drop(groups);
/// # Ok::<(), tenfold::Error>(())
/// ```
pub fn group_keys<'a>(keys: &View<'_>, size: i64, words: ViewMut<'a>) -> Result<View<'a>> {
    let ViewMut(mut words) = words;
    // SAFETY: both views are checked, and the words are borrowed for writing.
    check(Options::default().lend(words.stream, |options| unsafe {
        sys::tenfold_group_keys(&keys.raw(), size, &words.raw(), options)
    }))?;
    words.layout.groups = Some(size);
    Ok(words)
}

/// Entry i of the outputs reduces all of array i. Outputs of rank 0 take all the arrays together.
pub fn reduce_many<'a>(
    op: Op,
    arrays: impl IntoIterator<Item = View<'a>>,
    out: ViewMut<'a>,
    second: Option<ViewMut<'a>>,
) -> Call<'a> {
    Call::new(arrays, [out].into_iter().chain(second), move |c| unsafe {
        let (arrays, out, second) = (pointers_to(c.inputs), &c.outputs[0], c.output(1, true));
        let (op, first, count) = (op as i32, arrays.as_ptr(), arrays.len());
        sys::tenfold_reduce_many(op, first, count, out, second, c.options, c.plan)
    })
}
