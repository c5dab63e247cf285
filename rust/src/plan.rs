//! Planning once and running often.

use crate::error::{check, refuse};
use crate::options::{raw_scalar, raw_scalars};
use crate::view::Layout;
use crate::{sys, Call, Code, Result, Scalar, View, ViewMut};
use std::ffi::CStr;
use std::mem::size_of;
use std::ptr;

/// What a run of a plan takes beside its inputs and outputs. Each array must be there if, and only
/// if, the planned call had it.
#[derive(Clone, Default)]
pub struct Operands<'a> {
    /// Offsets, keys, or the keys of `Groups`.
    pub indices: Option<View<'a>>,
    /// As in [`Options`](crate::Options), like the next two.
    pub mask: Option<View<'a>>,
    #[allow(missing_docs)]
    pub weights: Option<View<'a>>,
    #[allow(missing_docs)]
    pub addend: Option<View<'a>>,
    /// Empty keeps the call's.
    pub parameters: &'a [Scalar],
    /// `None` keeps the call's, as for the next two.
    pub alpha: Option<Scalar>,
    #[allow(missing_docs)]
    pub beta: Option<Scalar>,
    #[allow(missing_docs)]
    pub initial: Option<Scalar>,
}

/// A call that has been checked and scheduled. It borrows nothing, and threads may share it.
#[derive(Debug)]
pub struct Plan {
    handle: *mut sys::tenfold_plan,
    /// Of the inputs, the outputs, and each array of `Operands`.
    layouts: [Vec<Layout>; 6],
}

// SAFETY: the library's plans never change, and may be run by several threads at once.
unsafe impl Send for Plan {}
// SAFETY: as above.
unsafe impl Sync for Plan {}

const NAMES: [&str; 6] = ["inputs", "outputs", "indices", "mask", "weights", "addend"];

fn listed<'v, 'a>(
    inputs: &'v [View<'a>],
    outputs: &'v [ViewMut<'a>],
    others: [&'v Option<View<'a>>; 4],
) -> [Vec<&'v Layout>; 6] {
    let [a, b, c, d] = others.map(|view| view.iter().map(|view| &view.layout).collect());
    let inputs = inputs.iter().map(|view| &view.layout).collect();
    [inputs, outputs.iter().map(|view| &view.0.layout).collect(), a, b, c, d]
}

impl Plan {
    pub(crate) fn new(handle: *mut sys::tenfold_plan, call: &Call<'_>) -> Self {
        let options = &call.options;
        let others = [&call.indices, &options.mask, &options.weights, &options.addend];
        let layouts = listed(&call.inputs, &call.outputs, others);
        Self { handle, layouts: layouts.map(|list| list.into_iter().cloned().collect()) }
    }

    /// Takes the arrays in the order of the planned function's arguments.
    pub fn run(
        &self,
        inputs: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
        rest: &Operands<'_>,
    ) -> Result<()> {
        let given =
            listed(inputs, outputs, [&rest.indices, &rest.mask, &rest.weights, &rest.addend]);
        for ((name, given), planned) in NAMES.iter().zip(given).zip(&self.layouts) {
            if !given.iter().copied().eq(planned) {
                let message = format!("{name} is {given:?}; expected the plan's {planned:?}");
                return refuse(Code::InvalidArgument, message);
            }
        }
        let address =
            |view: &Option<View<'_>>| view.as_ref().map_or(ptr::null(), |view| view.data as _);
        let from: Vec<_> = inputs.iter().map(|view| view.data as *const _).collect();
        let to: Vec<_> = outputs.iter().map(|view| view.0.data).collect();
        let parameters = raw_scalars(rest.parameters);
        let operands = sys::tenfold_operands {
            size: size_of::<sys::tenfold_operands>(),
            inputs: from.as_ptr(),
            input_count: from.len(),
            outputs: to.as_ptr(),
            output_count: to.len(),
            stream: outputs.first().map_or(ptr::null_mut(), |view| view.0.stream),
            indices: address(&rest.indices),
            r#where: address(&rest.mask),
            weights: address(&rest.weights),
            addend: address(&rest.addend),
            parameters: parameters.as_ptr(),
            parameter_count: parameters.len(),
            alpha: raw_scalar(&rest.alpha),
            beta: raw_scalar(&rest.beta),
            initial: raw_scalar(&rest.initial),
            ..Default::default()
        };
        // SAFETY: each address is that of a checked view with the layout that the plan will use.
        check(unsafe { sys::tenfold_plan_run(self.handle, &operands) })
    }

    /// The layout, reducer and schedule, for people to read.
    pub fn describe(&self) -> Result<String> {
        let size = size_of::<sys::tenfold_plan_info>();
        let mut info = sys::tenfold_plan_info { size, ..Default::default() };
        // SAFETY: the handle is live, and the text lives as long.
        unsafe {
            check(sys::tenfold_plan_get_info(self.handle, &mut info))?;
            Ok(CStr::from_ptr(info.description).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the handle is this plan's alone.
        unsafe { sys::tenfold_plan_destroy(self.handle) }
    }
}
