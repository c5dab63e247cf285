//! The declarations of `tenfold.h`, which documents them.
#![allow(non_camel_case_types, missing_docs)]

use std::os::raw::{c_char, c_void};

#[macro_use]
mod declare;

pub type tenfold_status = i32;
pub type tenfold_dtype = i32;
pub type tenfold_op = i32;
pub type tenfold_fn = i32;
pub type tenfold_interpolation = i32;
pub type tenfold_sink = Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize)>;
pub type tenfold_callback = Option<unsafe extern "C" fn(*const c_void, i64, i64, *mut c_void)>;
pub type tenfold_done = Option<unsafe extern "C" fn(*mut c_void, tenfold_status, *const c_char)>;

handles!(tenfold_plan, tenfold_expr, tenfold_accumulator);

constants! {
    [TENFOLD_OK, TENFOLD_ERROR_INVALID_ARGUMENT, TENFOLD_ERROR_INVALID_TYPE,
     TENFOLD_ERROR_UNSUPPORTED, TENFOLD_ERROR_BUFFER_TOO_SMALL, TENFOLD_ERROR_OVERLAP,
     TENFOLD_ERROR_NOT_ATOMIC, TENFOLD_ERROR_LIMIT_EXCEEDED, TENFOLD_ERROR_INVALID_STATE,
     TENFOLD_ERROR_UNAVAILABLE, TENFOLD_ERROR_COMPILE_FAILED, TENFOLD_ERROR_OUT_OF_MEMORY,
     TENFOLD_ERROR_DEVICE_FAILED, TENFOLD_ERROR_INTERNAL]
    [TENFOLD_BOOL, TENFOLD_INT8, TENFOLD_INT16, TENFOLD_INT32, TENFOLD_INT64, TENFOLD_UINT8,
     TENFOLD_UINT16, TENFOLD_UINT32, TENFOLD_UINT64, TENFOLD_FLOAT8_E4M3FN, TENFOLD_FLOAT8_E5M2,
     TENFOLD_FLOAT16, TENFOLD_BFLOAT16, TENFOLD_FLOAT32, TENFOLD_FLOAT64, TENFOLD_COMPLEX64,
     TENFOLD_COMPLEX128, TENFOLD_KOALABEAR, TENFOLD_BABYBEAR, TENFOLD_MERSENNE31,
     TENFOLD_GOLDILOCKS, TENFOLD_KOALABEAR4, TENFOLD_BABYBEAR4, TENFOLD_CM31, TENFOLD_QM31,
     TENFOLD_GOLDILOCKS2]
    [TENFOLD_SUM, TENFOLD_PROD, TENFOLD_MIN, TENFOLD_MAX, TENFOLD_MEAN, TENFOLD_ARGMIN,
     TENFOLD_ARGMAX, TENFOLD_ANY, TENFOLD_ALL, TENFOLD_COUNT_NONZERO, TENFOLD_VAR, TENFOLD_STD,
     TENFOLD_VECTOR_NORM, TENFOLD_LOGSUMEXP, TENFOLD_VECDOT, TENFOLD_MINMAX, TENFOLD_VAR_MEAN,
     TENFOLD_MIN_WITH_INDEX, TENFOLD_MAX_WITH_INDEX]
    [TENFOLD_FN_IDENTITY, TENFOLD_FN_NEGATIVE, TENFOLD_FN_ABSOLUTE, TENFOLD_FN_SQUARE,
     TENFOLD_FN_RECIPROCAL, TENFOLD_FN_SQRT, TENFOLD_FN_EXP, TENFOLD_FN_EXP2, TENFOLD_FN_EXPM1,
     TENFOLD_FN_LOG, TENFOLD_FN_LOG2, TENFOLD_FN_LOG10, TENFOLD_FN_LOG1P, TENFOLD_FN_SIN,
     TENFOLD_FN_COS, TENFOLD_FN_TAN, TENFOLD_FN_SINH, TENFOLD_FN_COSH, TENFOLD_FN_TANH,
     TENFOLD_FN_ARCSIN, TENFOLD_FN_ARCCOS, TENFOLD_FN_ARCTAN, TENFOLD_FN_ARCSINH,
     TENFOLD_FN_ARCCOSH, TENFOLD_FN_ARCTANH, TENFOLD_FN_ERF, TENFOLD_FN_CEIL, TENFOLD_FN_FLOOR,
     TENFOLD_FN_TRUNC, TENFOLD_FN_RINT, TENFOLD_FN_SIGN, TENFOLD_FN_RELU, TENFOLD_FN_SIGMOID,
     TENFOLD_FN_MISH, TENFOLD_FN_SWISH, TENFOLD_FN_SOFTPLUS, TENFOLD_FN_SOFTSIGN,
     TENFOLD_FN_CONJUGATE, TENFOLD_FN_REAL, TENFOLD_FN_IMAG, TENFOLD_FN_ISNAN, TENFOLD_FN_ISINF,
     TENFOLD_FN_ISFINITE, TENFOLD_FN_INVERT, TENFOLD_FN_ADD, TENFOLD_FN_SUBTRACT,
     TENFOLD_FN_MULTIPLY, TENFOLD_FN_DIVIDE, TENFOLD_FN_FLOOR_DIVIDE, TENFOLD_FN_REMAINDER,
     TENFOLD_FN_POWER, TENFOLD_FN_ARCTAN2, TENFOLD_FN_HYPOT, TENFOLD_FN_COPYSIGN,
     TENFOLD_FN_MINIMUM, TENFOLD_FN_MAXIMUM, TENFOLD_FN_EQUAL, TENFOLD_FN_NOT_EQUAL,
     TENFOLD_FN_LESS, TENFOLD_FN_LESS_EQUAL, TENFOLD_FN_GREATER, TENFOLD_FN_GREATER_EQUAL,
     TENFOLD_FN_BITWISE_AND, TENFOLD_FN_BITWISE_OR, TENFOLD_FN_BITWISE_XOR, TENFOLD_FN_WHERE]
    [TENFOLD_CPU, TENFOLD_CUDA]
    [TENFOLD_DETERMINISTIC, TENFOLD_EXACT]
    [TENFOLD_ROW_MAJOR, TENFOLD_COLUMN_MAJOR]
    [TENFOLD_SOURCE, TENFOLD_PTX, TENFOLD_CUBIN]
    [TENFOLD_REAL, TENFOLD_COMPLEX, TENFOLD_INTEGER, TENFOLD_UNSIGNED, TENFOLD_WORDS]
    [TENFOLD_LINEAR, TENFOLD_LOWER, TENFOLD_HIGHER, TENFOLD_NEAREST, TENFOLD_MIDPOINT]
}

structs! {
    tenfold_view {
        size: usize,
        data: *mut c_void,
        dtype: tenfold_dtype,
        rank: i32,
        shape: *const i64,
        strides: *const i64,
        device_kind: i32,
        device_index: i32,
        buffer: *const c_void,
        buffer_bytes: usize,
        coefficient_stride: i64,
    }
    tenfold_scalar {
        kind: i32,
        field: tenfold_dtype,
        real: f64,
        imag: f64,
        integer: i64,
        words: [u64; 4],
    }
    tenfold_options {
        size: usize,
        stream: *mut c_void,
        workspace: *mut c_void,
        workspace_bytes: usize,
        workspace_limit: *const usize,
        r#where: *const tenfold_view,
        addend: *const tenfold_view,
        initial: *const tenfold_scalar,
        alpha: *const tenfold_scalar,
        beta: *const tenfold_scalar,
        parameters: *const tenfold_scalar,
        parameter_count: usize,
        compute: *const tenfold_dtype,
        ord: *const f64,
        correction: f64,
        alignment: usize,
        mode: i32,
        skip_nan: i32,
        op_a: tenfold_fn,
        op_c: tenfold_fn,
        blocks: i32,
        order: i32,
        architecture: *const c_char,
        check_indices: i64,
        weights: *const tenfold_view,
    }
    tenfold_functor {
        size: usize,
        shape: *const i64,
        rank: i32,
        dtype: tenfold_dtype,
        width: i32,
        cpu: tenfold_callback,
        cuda: *const c_char,
        arguments: *const c_void,
        argument_bytes: usize,
        shared_bytes: usize,
    }
    tenfold_problem {
        size: usize,
        op: tenfold_op,
        axis_count: i32,
        axes: *const i64,
        inputs: *const *const tenfold_view,
        input_count: usize,
        outputs: *const *const tenfold_view,
        output_count: usize,
        map: *const *const tenfold_expr,
        map_count: usize,
        functor: *const tenfold_functor,
    }
    tenfold_loss {
        size: usize,
        ignore_index: *const i64,
        label_smoothing: f64,
        check: i64,
    }
    tenfold_operands {
        size: usize,
        inputs: *const *const c_void,
        input_count: usize,
        outputs: *const *mut c_void,
        output_count: usize,
        stream: *mut c_void,
        workspace: *mut c_void,
        workspace_bytes: usize,
        r#where: *const c_void,
        addend: *const c_void,
        parameters: *const tenfold_scalar,
        parameter_count: usize,
        functor_arguments: *const c_void,
        functor_argument_bytes: usize,
        indices: *const c_void,
        weights: *const c_void,
        alpha: *const tenfold_scalar,
        beta: *const tenfold_scalar,
        initial: *const tenfold_scalar,
    }
    tenfold_plan_info {
        size: usize,
        workspace_bytes: usize,
        kernel: *const c_char,
        description: *const c_char,
        accumulator: tenfold_dtype,
        deterministic: i32,
        batch_invariant: i32,
        exact: i32,
    }
}

functions! {
    fn tenfold_version() -> *const c_char;
    fn tenfold_last_error() -> *const c_char;
    fn tenfold_set_num_threads(count: i32) -> tenfold_status;
    fn tenfold_reduce(op: tenfold_op, x: *const tenfold_view, axes: *const i64, axis_count: i32,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_reduce_modes(op: tenfold_op, a: *const tenfold_view, a_modes: *const i32,
        d: *const tenfold_view, d_modes: *const i32, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_axis(op: tenfold_op, x: *const tenfold_view, x2: *const tenfold_view,
        outer: i64, length: i64, inner: i64, y: *const tenfold_view, y2: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_to(op: tenfold_op, x: *const tenfold_view, y: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_sum_into(x: *const tenfold_view, out: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_problem(problem: *const tenfold_problem, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_fuse(problem: *const tenfold_problem, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_softmax(x: *const tenfold_view, axes: *const i64, axis_count: i32,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_log_softmax(x: *const tenfold_view, axes: *const i64, axis_count: i32,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_rms_norm(x: *const tenfold_view, weight: *const tenfold_view, axes: *const i64,
        axis_count: i32, eps: f64, y: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_layer_norm(x: *const tenfold_view, weight: *const tenfold_view,
        bias: *const tenfold_view, axes: *const i64, axis_count: i32, eps: f64,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_cross_entropy(logits: *const tenfold_view, labels: *const tenfold_view, axis: i32,
        how: *const tenfold_loss, loss: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_softmax_backward(y: *const tenfold_view, grad: *const tenfold_view, axes: *const i64,
        axis_count: i32, grad_x: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_log_softmax_backward(y: *const tenfold_view, grad: *const tenfold_view,
        axes: *const i64, axis_count: i32, grad_x: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_rms_norm_backward(x: *const tenfold_view, grad: *const tenfold_view,
        weight: *const tenfold_view, axes: *const i64, axis_count: i32, eps: f64,
        grad_x: *const tenfold_view, grad_weight: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_layer_norm_backward(x: *const tenfold_view, grad: *const tenfold_view,
        weight: *const tenfold_view, axes: *const i64, axis_count: i32, eps: f64,
        grad_x: *const tenfold_view, grad_weight: *const tenfold_view,
        grad_bias: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_cross_entropy_backward(logits: *const tenfold_view, labels: *const tenfold_view,
        grad: *const tenfold_view, axis: i32, how: *const tenfold_loss,
        grad_logits: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_segments(op: tenfold_op, x: *const tenfold_view, offsets: *const tenfold_view,
        axis: i32, out: *const tenfold_view, second: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_by_key(op: tenfold_op, x: *const tenfold_view, keys: *const tenfold_view,
        axis: i32, out: *const tenfold_view, second: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_group_words(length: i64, size: i64, count: *mut i64) -> tenfold_status;
    fn tenfold_group_keys(keys: *const tenfold_view, size: i64, words: *const tenfold_view,
        options: *const tenfold_options) -> tenfold_status;
    fn tenfold_reduce_by_groups(op: tenfold_op, x: *const tenfold_view, words: *const tenfold_view,
        size: i64, axis: i32, out: *const tenfold_view, second: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_reduce_many(op: tenfold_op, arrays: *const *const tenfold_view, count: usize,
        out: *const tenfold_view, second: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_top_k(x: *const tenfold_view, k: i64, axis: i32, largest: i32, sorted: i32,
        values: *const tenfold_view, indices: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_median(x: *const tenfold_view, axes: *const i64, axis_count: i32,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_quantile(x: *const tenfold_view, q: *const f64, q_count: usize, axes: *const i64,
        axis_count: i32, method: tenfold_interpolation, y: *const tenfold_view,
        options: *const tenfold_options, plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_cumulative_sum(x: *const tenfold_view, axis: i32, include_initial: i32, reverse: i32,
        y: *const tenfold_view, options: *const tenfold_options, plan: *mut *mut tenfold_plan)
        -> tenfold_status;
    fn tenfold_cumulative_prod(x: *const tenfold_view, axis: i32, include_initial: i32,
        reverse: i32, y: *const tenfold_view, options: *const tenfold_options,
        plan: *mut *mut tenfold_plan) -> tenfold_status;
    fn tenfold_plan_run(plan: *const tenfold_plan, operands: *const tenfold_operands)
        -> tenfold_status;
    fn tenfold_plan_check(plan: *const tenfold_plan, operands: *const tenfold_operands)
        -> tenfold_status;
    fn tenfold_plan_get_info(plan: *const tenfold_plan, info: *mut tenfold_plan_info)
        -> tenfold_status;
    fn tenfold_plan_compile(plan: *const tenfold_plan, artifact: i32, sink: tenfold_sink,
        context: *mut c_void) -> tenfold_status;
    fn tenfold_plan_precompile(plan: *const tenfold_plan, folder: *const c_char) -> tenfold_status;
    fn tenfold_plan_destroy(plan: *mut tenfold_plan) -> ();
    fn tenfold_on_completion(device_kind: i32, device_index: i32, stream: *mut c_void,
        done: tenfold_done, context: *mut c_void) -> tenfold_status;
    fn tenfold_expr_input(index: i32, expr: *mut *mut tenfold_expr) -> tenfold_status;
    fn tenfold_expr_parameter(index: i32, expr: *mut *mut tenfold_expr) -> tenfold_status;
    fn tenfold_expr_constant(value: *const tenfold_scalar, expr: *mut *mut tenfold_expr)
        -> tenfold_status;
    fn tenfold_expr_cast(value: *const tenfold_expr, dtype: tenfold_dtype,
        expr: *mut *mut tenfold_expr) -> tenfold_status;
    fn tenfold_expr_apply(function: tenfold_fn, arguments: *const *const tenfold_expr, count: usize,
        expr: *mut *mut tenfold_expr) -> tenfold_status;
    fn tenfold_expr_reduced(op: tenfold_op, operands: *const *const tenfold_expr, count: usize,
        r#where: *const tenfold_expr, dtype: *const tenfold_dtype, result: i32,
        options: *const tenfold_options, expr: *mut *mut tenfold_expr) -> tenfold_status;
    fn tenfold_expr_destroy(expr: *mut tenfold_expr) -> ();
    fn tenfold_accumulator_create(op: tenfold_op, axes: *const i64, axis_count: i32,
        dtype: *const tenfold_dtype, extents: *const i64, extent_count: i32,
        options: *const tenfold_options, accumulator: *mut *mut tenfold_accumulator)
        -> tenfold_status;
    fn tenfold_accumulator_update(accumulator: *mut tenfold_accumulator, x: *const tenfold_view,
        x2: *const tenfold_view, offset: *const i64, offset_count: i32,
        options: *const tenfold_options) -> tenfold_status;
    fn tenfold_accumulator_merge(accumulator: *mut tenfold_accumulator,
        other: *const tenfold_accumulator, stream: *mut c_void) -> tenfold_status;
    fn tenfold_accumulator_result(accumulator: *const tenfold_accumulator, y: *const tenfold_view,
        y2: *const tenfold_view, stream: *mut c_void) -> tenfold_status;
    fn tenfold_accumulator_save(accumulator: *const tenfold_accumulator, sink: tenfold_sink,
        context: *mut c_void) -> tenfold_status;
    fn tenfold_accumulator_load(bytes: *const c_void, count: usize,
        accumulator: *mut *mut tenfold_accumulator) -> tenfold_status;
    fn tenfold_accumulator_destroy(accumulator: *mut tenfold_accumulator) -> ();
}

#[cfg(test)]
mod tests;
