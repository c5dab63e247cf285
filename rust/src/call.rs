//! A function's arguments, on their way to being run or planned.

use crate::error::check;
use crate::view::pointer_to;
use crate::{sys, Options, Plan, Result, View, ViewMut};
use std::ptr;

/// What a call hands to its C function. The pointers are good until that returns.
pub(crate) struct Raw<'a> {
    pub inputs: &'a [sys::tenfold_view],
    pub outputs: &'a [sys::tenfold_view],
    pub indices: *const sys::tenfold_view,
    pub options: *const sys::tenfold_options,
    pub plan: *mut *mut sys::tenfold_plan,
}

impl Raw<'_> {
    /// Null if the call has none there, or if it is not `given`.
    pub fn input(&self, place: usize, given: bool) -> *const sys::tenfold_view {
        pointer_to(self.inputs.get(place).filter(|_| given))
    }
    pub fn output(&self, place: usize, given: bool) -> *const sys::tenfold_view {
        pointer_to(self.outputs.get(place).filter(|_| given))
    }
}

type Submit<'a> = Box<dyn Fn(&Raw<'_>) -> Result<()> + 'a>;

/// A reduction that borrows its arrays, and has not run yet.
#[must_use = "a call does nothing until it is run or planned"]
pub struct Call<'a> {
    pub(crate) inputs: Vec<View<'a>>,
    pub(crate) outputs: Vec<ViewMut<'a>>,
    pub(crate) indices: Option<View<'a>>,
    pub(crate) options: Options<'a>,
    submit: Submit<'a>,
}

impl<'a> Call<'a> {
    /// `submit` passes the inputs and outputs on in their order, which a plan then relies on.
    pub(crate) fn fallible(
        inputs: impl IntoIterator<Item = View<'a>>,
        outputs: impl IntoIterator<Item = ViewMut<'a>>,
        submit: impl Fn(&Raw<'_>) -> Result<()> + 'a,
    ) -> Self {
        let (inputs, outputs) = (inputs.into_iter().collect(), outputs.into_iter().collect());
        Self {
            inputs,
            outputs,
            indices: None,
            options: Options::default(),
            submit: Box::new(submit),
        }
    }

    pub(crate) fn new(
        inputs: impl IntoIterator<Item = View<'a>>,
        outputs: impl IntoIterator<Item = ViewMut<'a>>,
        submit: impl Fn(&Raw<'_>) -> sys::tenfold_status + 'a,
    ) -> Self {
        Self::fallible(inputs, outputs, move |raw| check(submit(raw)))
    }

    /// Replaces its options.
    pub fn with(self, options: Options<'a>) -> Self {
        Self { options, ..self }
    }

    /// On a CUDA device, it enqueues the work and returns.
    pub fn run(self) -> Result<()> {
        self.submit(ptr::null_mut())
    }

    /// Checks and schedules it, for any arrays that are laid out as its own. It writes nothing.
    pub fn plan(self) -> Result<Plan> {
        let mut handle = ptr::null_mut();
        self.submit(&mut handle)?;
        Ok(Plan::new(handle, &self))
    }

    fn submit(&self, plan: *mut *mut sys::tenfold_plan) -> Result<()> {
        let inputs: Vec<_> = self.inputs.iter().map(View::raw).collect();
        let outputs: Vec<_> = self.outputs.iter().map(|view| view.0.raw()).collect();
        let indices = self.indices.as_ref().map(View::raw);
        let indices = pointer_to(indices.as_ref());
        let stream = self.outputs.first().map_or(ptr::null_mut(), |view| view.0.stream);
        self.options.lend(stream, |options| {
            (self.submit)(&Raw { inputs: &inputs, outputs: &outputs, indices, options, plan })
        })
    }
}
