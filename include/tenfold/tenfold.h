/* tenfold's C ABI. It mirrors the C++ API, whose headers document the semantics.
 *
 * A function that can fail returns a status, and on failure writes nothing. Structs that may
 * grow begin with `size`, which the caller sets to their `sizeof`; a field that is zero, or that
 * lies past `size`, takes its default. The library keeps no pointer to a struct after a call. */
#ifndef TENFOLD_H
#define TENFOLD_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int32_t tenfold_status;
enum {
  TENFOLD_OK,
  TENFOLD_ERROR_INVALID_ARGUMENT,
  TENFOLD_ERROR_INVALID_TYPE,
  TENFOLD_ERROR_UNSUPPORTED,
  TENFOLD_ERROR_BUFFER_TOO_SMALL,
  TENFOLD_ERROR_OVERLAP,
  TENFOLD_ERROR_NOT_ATOMIC,
  TENFOLD_ERROR_LIMIT_EXCEEDED,
  TENFOLD_ERROR_INVALID_STATE,
  TENFOLD_ERROR_UNAVAILABLE,
  TENFOLD_ERROR_COMPILE_FAILED,
  TENFOLD_ERROR_OUT_OF_MEMORY,
  TENFOLD_ERROR_DEVICE_FAILED,
  TENFOLD_ERROR_INTERNAL,
};

typedef int32_t tenfold_dtype;
enum {
  TENFOLD_BOOL,
  TENFOLD_INT8,
  TENFOLD_INT16,
  TENFOLD_INT32,
  TENFOLD_INT64,
  TENFOLD_UINT8,
  TENFOLD_UINT16,
  TENFOLD_UINT32,
  TENFOLD_UINT64,
  TENFOLD_FLOAT8_E4M3FN,
  TENFOLD_FLOAT8_E5M2,
  TENFOLD_FLOAT16,
  TENFOLD_BFLOAT16,
  TENFOLD_FLOAT32,
  TENFOLD_FLOAT64,
  TENFOLD_COMPLEX64,
  TENFOLD_COMPLEX128,
  TENFOLD_KOALABEAR,
  TENFOLD_BABYBEAR,
  TENFOLD_MERSENNE31,
  TENFOLD_GOLDILOCKS,
  TENFOLD_KOALABEAR4,
  TENFOLD_BABYBEAR4,
  TENFOLD_CM31,
  TENFOLD_QM31,
  TENFOLD_GOLDILOCKS2,
};

typedef int32_t tenfold_op;
enum {
  TENFOLD_SUM,
  TENFOLD_PROD,
  TENFOLD_MIN,
  TENFOLD_MAX,
  TENFOLD_MEAN,
  TENFOLD_ARGMIN,
  TENFOLD_ARGMAX,
  TENFOLD_ANY,
  TENFOLD_ALL,
  TENFOLD_COUNT_NONZERO,
  TENFOLD_VAR,
  TENFOLD_STD,
  TENFOLD_VECTOR_NORM,
  TENFOLD_LOGSUMEXP,
  TENFOLD_VECDOT,
  TENFOLD_MINMAX,
  TENFOLD_VAR_MEAN,
  TENFOLD_MIN_WITH_INDEX,
  TENFOLD_MAX_WITH_INDEX,
};

typedef int32_t tenfold_fn;
enum {
  TENFOLD_FN_IDENTITY,
  TENFOLD_FN_NEGATIVE,
  TENFOLD_FN_ABSOLUTE,
  TENFOLD_FN_SQUARE,
  TENFOLD_FN_RECIPROCAL,
  TENFOLD_FN_SQRT,
  TENFOLD_FN_EXP,
  TENFOLD_FN_EXP2,
  TENFOLD_FN_EXPM1,
  TENFOLD_FN_LOG,
  TENFOLD_FN_LOG2,
  TENFOLD_FN_LOG10,
  TENFOLD_FN_LOG1P,
  TENFOLD_FN_SIN,
  TENFOLD_FN_COS,
  TENFOLD_FN_TAN,
  TENFOLD_FN_SINH,
  TENFOLD_FN_COSH,
  TENFOLD_FN_TANH,
  TENFOLD_FN_ARCSIN,
  TENFOLD_FN_ARCCOS,
  TENFOLD_FN_ARCTAN,
  TENFOLD_FN_ARCSINH,
  TENFOLD_FN_ARCCOSH,
  TENFOLD_FN_ARCTANH,
  TENFOLD_FN_ERF,
  TENFOLD_FN_CEIL,
  TENFOLD_FN_FLOOR,
  TENFOLD_FN_TRUNC,
  TENFOLD_FN_RINT,
  TENFOLD_FN_SIGN,
  TENFOLD_FN_RELU,
  TENFOLD_FN_SIGMOID,
  TENFOLD_FN_MISH,
  TENFOLD_FN_SWISH,
  TENFOLD_FN_SOFTPLUS,
  TENFOLD_FN_SOFTSIGN,
  TENFOLD_FN_CONJUGATE,
  TENFOLD_FN_REAL,
  TENFOLD_FN_IMAG,
  TENFOLD_FN_ISNAN,
  TENFOLD_FN_ISINF,
  TENFOLD_FN_ISFINITE,
  TENFOLD_FN_INVERT,
  TENFOLD_FN_ADD,
  TENFOLD_FN_SUBTRACT,
  TENFOLD_FN_MULTIPLY,
  TENFOLD_FN_DIVIDE,
  TENFOLD_FN_FLOOR_DIVIDE,
  TENFOLD_FN_REMAINDER,
  TENFOLD_FN_POWER,
  TENFOLD_FN_ARCTAN2,
  TENFOLD_FN_HYPOT,
  TENFOLD_FN_COPYSIGN,
  TENFOLD_FN_MINIMUM,
  TENFOLD_FN_MAXIMUM,
  TENFOLD_FN_EQUAL,
  TENFOLD_FN_NOT_EQUAL,
  TENFOLD_FN_LESS,
  TENFOLD_FN_LESS_EQUAL,
  TENFOLD_FN_GREATER,
  TENFOLD_FN_GREATER_EQUAL,
  TENFOLD_FN_BITWISE_AND,
  TENFOLD_FN_BITWISE_OR,
  TENFOLD_FN_BITWISE_XOR,
  TENFOLD_FN_WHERE,
};

enum { TENFOLD_CPU, TENFOLD_CUDA };
enum { TENFOLD_DETERMINISTIC, TENFOLD_EXACT };
enum { TENFOLD_ROW_MAJOR, TENFOLD_COLUMN_MAJOR };
enum { TENFOLD_SOURCE, TENFOLD_PTX, TENFOLD_CUBIN };
enum { TENFOLD_REAL, TENFOLD_COMPLEX, TENFOLD_INTEGER, TENFOLD_UNSIGNED, TENFOLD_WORDS };

typedef struct tenfold_plan tenfold_plan;
typedef struct tenfold_expr tenfold_expr;
typedef struct tenfold_accumulator tenfold_accumulator;

typedef struct tenfold_view {
  size_t size;
  void* data;
  tenfold_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements, or in words for an extension field. NULL: contiguous. */
  int32_t device_kind;
  int32_t device_index;
  const void* buffer; /* If not NULL, the view must stay inside `buffer_bytes` from here. */
  size_t buffer_bytes;
  int64_t coefficient_stride; /* Words between an extension's coefficients. 0 means 1. */
} tenfold_view;

typedef struct tenfold_scalar {
  int32_t kind;
  tenfold_dtype field; /* For TENFOLD_WORDS. */
  double real;
  double imag;
  int64_t integer; /* TENFOLD_UNSIGNED reads it as a uint64_t. */
  uint64_t words[4];
} tenfold_scalar;

/* Wherever options are taken, NULL means the defaults. */
typedef struct tenfold_options {
  size_t size;
  void* stream;
  void* workspace;
  size_t workspace_bytes;
  const size_t* workspace_limit;
  const tenfold_view* where;
  const tenfold_view* addend;
  const tenfold_scalar* initial;
  const tenfold_scalar* alpha;
  const tenfold_scalar* beta;
  const tenfold_scalar* parameters;
  size_t parameter_count;
  const tenfold_dtype* compute;
  const double* ord;
  double correction;
  size_t alignment;
  int32_t mode;
  int32_t skip_nan;
  tenfold_fn op_a;
  tenfold_fn op_c;
  int32_t blocks;
  int32_t order;            /* Of omitted strides, in tenfold_reduce_modes. */
  const char* architecture; /* Such as "sm_90", to make a plan with no GPU present. */
  int64_t check_indices;    /* On a CUDA device, wait and refuse a bad offset or key. */
  const tenfold_view* weights;
} tenfold_options;

typedef struct tenfold_functor {
  size_t size;
  const int64_t* shape;
  int32_t rank;
  tenfold_dtype dtype;
  int32_t width; /* 0 means 1. */
  /* Receives a copy of `arguments`, or the run's `functor_arguments`. */
  void (*cpu)(const void* arguments, int64_t output, int64_t index, void* values);
  const char* cuda;
  const void* arguments;
  size_t argument_bytes;
  size_t shared_bytes;
} tenfold_functor;

typedef struct tenfold_problem {
  size_t size;
  tenfold_op op;
  int32_t axis_count;
  const int64_t* axes;
  const tenfold_view* const* inputs;
  size_t input_count;
  const tenfold_view* const* outputs;
  size_t output_count;
  const tenfold_expr* const* map;
  size_t map_count;
  const tenfold_functor* functor;
} tenfold_problem;

/* NULL means the defaults. */
typedef struct tenfold_loss {
  size_t size;
  const int64_t* ignore_index; /* NULL means -100. */
  double label_smoothing;
  int64_t check;
} tenfold_loss;

const char* tenfold_version(void);
/* The message of this thread's last failure, valid until its next. */
const char* tenfold_last_error(void);
tenfold_status tenfold_set_num_threads(int32_t count);

/* The reductions. With `plan` NULL, each runs. Otherwise it only makes a plan, stored in *plan. */
tenfold_status tenfold_reduce(tenfold_op op, const tenfold_view* x, const int64_t* axes,
                              int32_t axis_count, const tenfold_view* y,
                              const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_reduce_modes(tenfold_op op, const tenfold_view* a, const int32_t* a_modes,
                                    const tenfold_view* d, const int32_t* d_modes,
                                    const tenfold_options* options, tenfold_plan** plan);
/* `x2` is vecdot's second input and `y2` a pair's second output; else they are NULL. */
tenfold_status tenfold_reduce_axis(tenfold_op op, const tenfold_view* x, const tenfold_view* x2,
                                   int64_t outer, int64_t length, int64_t inner,
                                   const tenfold_view* y, const tenfold_view* y2,
                                   const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_reduce_to(tenfold_op op, const tenfold_view* x, const tenfold_view* y,
                                 const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_sum_into(const tenfold_view* x, const tenfold_view* out,
                                const tenfold_options* options, tenfold_plan** plan);
/* Several inputs or outputs, a map, or a functor. */
tenfold_status tenfold_reduce_problem(const tenfold_problem* problem,
                                      const tenfold_options* options, tenfold_plan** plan);

/* The functions of fused.hpp, which take `plan` in the same way. A weight, a bias and each of a
 * norm's gradients may be NULL. tenfold_fuse ignores the problem's op, and takes no functor. */
tenfold_status tenfold_fuse(const tenfold_problem* problem, const tenfold_options* options,
                            tenfold_plan** plan);
tenfold_status tenfold_softmax(const tenfold_view* x, const int64_t* axes, int32_t axis_count,
                               const tenfold_view* y, const tenfold_options* options,
                               tenfold_plan** plan);
tenfold_status tenfold_log_softmax(const tenfold_view* x, const int64_t* axes, int32_t axis_count,
                                   const tenfold_view* y, const tenfold_options* options,
                                   tenfold_plan** plan);
tenfold_status tenfold_rms_norm(const tenfold_view* x, const tenfold_view* weight,
                                const int64_t* axes, int32_t axis_count, double eps,
                                const tenfold_view* y, const tenfold_options* options,
                                tenfold_plan** plan);
tenfold_status tenfold_layer_norm(const tenfold_view* x, const tenfold_view* weight,
                                  const tenfold_view* bias, const int64_t* axes, int32_t axis_count,
                                  double eps, const tenfold_view* y, const tenfold_options* options,
                                  tenfold_plan** plan);
tenfold_status tenfold_cross_entropy(const tenfold_view* logits, const tenfold_view* labels,
                                     int32_t axis, const tenfold_loss* how,
                                     const tenfold_view* loss, const tenfold_options* options,
                                     tenfold_plan** plan);
tenfold_status tenfold_softmax_backward(const tenfold_view* y, const tenfold_view* grad,
                                        const int64_t* axes, int32_t axis_count,
                                        const tenfold_view* grad_x, const tenfold_options* options,
                                        tenfold_plan** plan);
tenfold_status tenfold_log_softmax_backward(const tenfold_view* y, const tenfold_view* grad,
                                            const int64_t* axes, int32_t axis_count,
                                            const tenfold_view* grad_x,
                                            const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_rms_norm_backward(const tenfold_view* x, const tenfold_view* grad,
                                         const tenfold_view* weight, const int64_t* axes,
                                         int32_t axis_count, double eps, const tenfold_view* grad_x,
                                         const tenfold_view* grad_weight,
                                         const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_layer_norm_backward(const tenfold_view* x, const tenfold_view* grad,
                                           const tenfold_view* weight, const int64_t* axes,
                                           int32_t axis_count, double eps,
                                           const tenfold_view* grad_x,
                                           const tenfold_view* grad_weight,
                                           const tenfold_view* grad_bias,
                                           const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_cross_entropy_backward(const tenfold_view* logits,
                                              const tenfold_view* labels, const tenfold_view* grad,
                                              int32_t axis, const tenfold_loss* how,
                                              const tenfold_view* grad_logits,
                                              const tenfold_options* options, tenfold_plan** plan);

/* Reductions of groups; see groups.hpp. `second` is NULL unless the operation has two results. */
tenfold_status tenfold_reduce_segments(tenfold_op op, const tenfold_view* x,
                                       const tenfold_view* offsets, int32_t axis,
                                       const tenfold_view* out, const tenfold_view* second,
                                       const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_reduce_by_key(tenfold_op op, const tenfold_view* x, const tenfold_view* keys,
                                     int32_t axis, const tenfold_view* out,
                                     const tenfold_view* second, const tenfold_options* options,
                                     tenfold_plan** plan);
/* Keys may be grouped once, in `count` int32 words, which then stand for them and their `size`. */
tenfold_status tenfold_group_words(int64_t length, int64_t size, int64_t* count);
tenfold_status tenfold_group_keys(const tenfold_view* keys, int64_t size, const tenfold_view* words,
                                  const tenfold_options* options);
tenfold_status tenfold_reduce_by_groups(tenfold_op op, const tenfold_view* x,
                                        const tenfold_view* words, int64_t size, int32_t axis,
                                        const tenfold_view* out, const tenfold_view* second,
                                        const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_reduce_many(tenfold_op op, const tenfold_view* const* arrays, size_t count,
                                   const tenfold_view* out, const tenfold_view* second,
                                   const tenfold_options* options, tenfold_plan** plan);

/* Selection and scans; see order.hpp. A flag is set unless it is 0. */
typedef int32_t tenfold_interpolation;
enum { TENFOLD_LINEAR, TENFOLD_LOWER, TENFOLD_HIGHER, TENFOLD_NEAREST, TENFOLD_MIDPOINT };

tenfold_status tenfold_top_k(const tenfold_view* x, int64_t k, int32_t axis, int32_t largest,
                             int32_t sorted, const tenfold_view* values,
                             const tenfold_view* indices, const tenfold_options* options,
                             tenfold_plan** plan);
tenfold_status tenfold_median(const tenfold_view* x, const int64_t* axes, int32_t axis_count,
                              const tenfold_view* y, const tenfold_options* options,
                              tenfold_plan** plan);
tenfold_status tenfold_quantile(const tenfold_view* x, const double* q, size_t q_count,
                                const int64_t* axes, int32_t axis_count,
                                tenfold_interpolation method, const tenfold_view* y,
                                const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_cumulative_sum(const tenfold_view* x, int32_t axis, int32_t include_initial,
                                      int32_t reverse, const tenfold_view* y,
                                      const tenfold_options* options, tenfold_plan** plan);
tenfold_status tenfold_cumulative_prod(const tenfold_view* x, int32_t axis, int32_t include_initial,
                                       int32_t reverse, const tenfold_view* y,
                                       const tenfold_options* options, tenfold_plan** plan);

/* New addresses for a plan's views. */
typedef struct tenfold_operands {
  size_t size;
  const void* const* inputs;
  size_t input_count;
  void* const* outputs;
  size_t output_count;
  void* stream;
  void* workspace;
  size_t workspace_bytes;
  const void* where;
  const void* addend;
  const tenfold_scalar* parameters;
  size_t parameter_count;
  const void* functor_arguments; /* In place of the functor's own, for this run. */
  size_t functor_argument_bytes;
  const void* indices; /* The offsets, keys or words of a reduction of groups. */
  const void* weights;
  const tenfold_scalar* alpha; /* For these three, NULL keeps the plan's. */
  const tenfold_scalar* beta;
  const tenfold_scalar* initial;
} tenfold_operands;

typedef struct tenfold_plan_info {
  size_t size;
  size_t workspace_bytes;
  const char* kernel; /* This and the next live as long as the plan. */
  const char* description;
  tenfold_dtype accumulator;
  int32_t deterministic;
  int32_t batch_invariant;
  int32_t exact;
} tenfold_plan_info;

/* Receives bytes that are valid only during the call. */
typedef void (*tenfold_sink)(void* context, const void* bytes, size_t count);

tenfold_status tenfold_plan_run(const tenfold_plan* plan, const tenfold_operands* operands);
tenfold_status tenfold_plan_check(const tenfold_plan* plan, const tenfold_operands* operands);
tenfold_status tenfold_plan_get_info(const tenfold_plan* plan, tenfold_plan_info* info);
tenfold_status tenfold_plan_compile(const tenfold_plan* plan, int32_t artifact, tenfold_sink sink,
                                    void* context);
tenfold_status tenfold_plan_precompile(const tenfold_plan* plan, const char* folder);
void tenfold_plan_destroy(tenfold_plan* plan);

/* Calls `done` once the work now in `stream` has finished. The stream does not wait for it. */
tenfold_status tenfold_on_completion(int32_t device_kind, int32_t device_index, void* stream,
                                     void (*done)(void* context, tenfold_status status,
                                                  const char* message),
                                     void* context);

/* An expression keeps its arguments alive, so they may be destroyed first. */
tenfold_status tenfold_expr_input(int32_t index, tenfold_expr** expr);
tenfold_status tenfold_expr_parameter(int32_t index, tenfold_expr** expr);
tenfold_status tenfold_expr_constant(const tenfold_scalar* value, tenfold_expr** expr);
tenfold_status tenfold_expr_cast(const tenfold_expr* value, tenfold_dtype dtype,
                                 tenfold_expr** expr);
tenfold_status tenfold_expr_apply(tenfold_fn fn, const tenfold_expr* const* arguments, size_t count,
                                  tenfold_expr** expr);
/* For tenfold_fuse. `where` and `dtype` may be NULL, and `result` is 1 for the second of a pair. Of
 * the options it reads mode, skip_nan, correction and ord. */
tenfold_status tenfold_expr_reduced(tenfold_op op, const tenfold_expr* const* operands,
                                    size_t count, const tenfold_expr* where,
                                    const tenfold_dtype* dtype, int32_t result,
                                    const tenfold_options* options, tenfold_expr** expr);
void tenfold_expr_destroy(tenfold_expr* expr);

/* An `axis_count` of -1 means all axes. `dtype` may be NULL, and `extent_count` 0. Of the options,
 * creation reads mode, initial, skip_nan, correction and ord; an update reads where, weights
 * and stream. */
tenfold_status tenfold_accumulator_create(tenfold_op op, const int64_t* axes, int32_t axis_count,
                                          const tenfold_dtype* dtype, const int64_t* extents,
                                          int32_t extent_count, const tenfold_options* options,
                                          tenfold_accumulator** accumulator);
/* With `offset` NULL, the chunk follows the previous one. */
tenfold_status tenfold_accumulator_update(tenfold_accumulator* accumulator, const tenfold_view* x,
                                          const tenfold_view* x2, const int64_t* offset,
                                          int32_t offset_count, const tenfold_options* options);
tenfold_status tenfold_accumulator_merge(tenfold_accumulator* accumulator,
                                         const tenfold_accumulator* other, void* stream);
tenfold_status tenfold_accumulator_result(const tenfold_accumulator* accumulator,
                                          const tenfold_view* y, const tenfold_view* y2,
                                          void* stream);
tenfold_status tenfold_accumulator_save(const tenfold_accumulator* accumulator, tenfold_sink sink,
                                        void* context);
tenfold_status tenfold_accumulator_load(const void* bytes, size_t count,
                                        tenfold_accumulator** accumulator);
void tenfold_accumulator_destroy(tenfold_accumulator* accumulator);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
