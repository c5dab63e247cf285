/* A call of each function. The comment after a `show` is what it prints. */
#include <stdio.h>
#include <stdlib.h>
#include <tenfold/tenfold.h>

/* A pointer to a contiguous view on the CPU, which lasts to the end of its block. */
#define VIEW(type, address, ...)                                                    \
  &(const tenfold_view){.size = sizeof(tenfold_view),                               \
                        .data = (address),                                          \
                        .dtype = (type),                                            \
                        .rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                        .shape = (const int64_t[]){__VA_ARGS__}}
#define OUT(...) VIEW(TENFOLD_FLOAT32, results, __VA_ARGS__)

static float values[2][3] = {{1, 5, 2}, {4, 3, 9}};
static float results[6];
static const tenfold_view* const x = VIEW(TENFOLD_FLOAT32, values, 2, 3);
static const int64_t axis = 1;

static void check(tenfold_status status) {
  if (status == TENFOLD_OK) return;
  fprintf(stderr, "tenfold %s: %s\n", tenfold_version(), tenfold_last_error());
  exit(1);
}

static void show(const float* numbers, int count) {
  for (int i = 0; i < count; ++i) printf("%.3g%c", numbers[i], i + 1 < count ? ' ' : '\n');
}

static void reductions(void) {
  check(tenfold_reduce(TENFOLD_SUM, x, &axis, 1, OUT(2), NULL, NULL));
  show(results, 2); /* 8 16 */
  const int32_t modes[] = {'a', 'b'};
  check(tenfold_reduce_modes(TENFOLD_MAX, x, modes, OUT(3), &modes[1], NULL, NULL));
  show(results, 3); /* 4 5 9 */
  check(tenfold_reduce_axis(TENFOLD_MIN, x, NULL, 3, 2, 1, OUT(3), NULL, NULL, NULL));
  show(results, 3); /* 1 2 3 */
  check(tenfold_reduce_to(TENFOLD_MEAN, x, OUT(1, 3), NULL, NULL));
  show(results, 3); /* 2.5 4 5.5 */
  results[0] = 100;
  check(tenfold_sum_into(x, OUT(1), NULL, NULL));
  show(results, 1); /* 124 */
}

static void maps(void) {
  const tenfold_scalar one = {.kind = TENFOLD_INTEGER, .integer = 1};
  const tenfold_scalar two = {.kind = TENFOLD_REAL, .real = 2};
  tenfold_expr *value, *factor, *shift, *scaled, *shifted, *wide, *largest, *centred;
  check(tenfold_expr_input(0, &value));
  check(tenfold_expr_parameter(0, &factor));
  check(tenfold_expr_constant(&one, &shift));
  check(
      tenfold_expr_apply(TENFOLD_FN_MULTIPLY, (const tenfold_expr*[]){value, factor}, 2, &scaled));
  check(tenfold_expr_apply(TENFOLD_FN_ADD, (const tenfold_expr*[]){scaled, shift}, 2, &shifted));
  check(tenfold_expr_cast(shifted, TENFOLD_FLOAT64, &wide));

  const tenfold_options options = {
      .size = sizeof options, .parameters = &two, .parameter_count = 1};
  tenfold_problem problem = {.size = sizeof problem,
                             .op = TENFOLD_SUM,
                             .axis_count = 1,
                             .axes = &axis,
                             .inputs = &x,
                             .input_count = 1,
                             .outputs = (const tenfold_view*[]){OUT(2)},
                             .output_count = 1,
                             .map = (const tenfold_expr*[]){wide},
                             .map_count = 1};
  check(tenfold_reduce_problem(&problem, &options, NULL));
  show(results, 2); /* 19 35 */

  check(tenfold_expr_reduced(TENFOLD_MAX, (const tenfold_expr*[]){value}, 1, NULL, NULL, 0, NULL,
                             &largest));
  check(tenfold_expr_apply(TENFOLD_FN_SUBTRACT, (const tenfold_expr*[]){value, largest}, 2,
                           &centred));
  problem.map = (const tenfold_expr*[]){centred};
  problem.outputs = (const tenfold_view*[]){OUT(2, 3)};
  check(tenfold_fuse(&problem, NULL, NULL));
  show(results, 6); /* -4 0 -3 -5 -6 0 */

  tenfold_expr* all[] = {value, factor, shift, scaled, shifted, wide, largest, centred};
  for (size_t i = 0; i < sizeof all / sizeof all[0]; ++i) tenfold_expr_destroy(all[i]);
}

static void layers(void) {
  float weights[] = {1, 2, 3};
  int64_t classes[] = {1, 0};
  const tenfold_view* weight = VIEW(TENFOLD_FLOAT32, weights, 3);
  const tenfold_view* labels = VIEW(TENFOLD_INT64, classes, 2);
  const tenfold_view* y = OUT(2, 3);

  float upstream[2][3] = {{1, 0, 0}, {0, 1, 0}};
  float gradients[6];
  const tenfold_view* grad = VIEW(TENFOLD_FLOAT32, upstream, 2, 3);
  const tenfold_view* grad_x = VIEW(TENFOLD_FLOAT32, gradients, 2, 3);

  check(tenfold_softmax(x, &axis, 1, y, NULL, NULL));
  show(results, 3); /* 0.0171 0.936 0.0466 */
  check(tenfold_softmax_backward(y, grad, &axis, 1, grad_x, NULL, NULL));
  show(gradients, 3); /* 0.0169 -0.0161 -0.000799 */

  check(tenfold_log_softmax(x, &axis, 1, y, NULL, NULL));
  show(results, 3); /* -4.07 -0.0659 -3.07 */
  check(tenfold_log_softmax_backward(y, grad, &axis, 1, grad_x, NULL, NULL));
  show(gradients, 3); /* 0.983 -0.936 -0.0466 */

  check(tenfold_rms_norm(x, weight, &axis, 1, 1e-5, y, NULL, NULL));
  show(results, 3); /* 0.316 3.16 1.9 */
  check(tenfold_rms_norm_backward(x, grad, weight, &axis, 1, 1e-5, grad_x, NULL, NULL, NULL));
  show(gradients, 3); /* 0.306 -0.0527 -0.0211 */

  check(tenfold_layer_norm(x, weight, NULL, &axis, 1, 1e-5, y, NULL, NULL));
  show(results, 3); /* -0.981 2.75 -1.18 */
  check(
      tenfold_layer_norm_backward(x, grad, weight, &axis, 1, 1e-5, grad_x, NULL, NULL, NULL, NULL));
  show(gradients, 3); /* 0.204 0.0679 -0.272 */

  float ones[] = {1, 1};
  check(tenfold_cross_entropy(x, labels, 1, NULL, OUT(2), NULL, NULL));
  show(results, 2); /* 0.0659 5.01 */
  check(tenfold_cross_entropy_backward(x, labels, VIEW(TENFOLD_FLOAT32, ones, 2), 1, NULL, grad_x,
                                       NULL, NULL));
  show(gradients, 3); /* 0.0171 -0.0638 0.0466 */
}

static void groups(void) {
  int32_t offsets[] = {0, 1, 3};
  check(tenfold_reduce_segments(TENFOLD_SUM, x, VIEW(TENFOLD_INT32, offsets, 3), 1, OUT(2, 2), NULL,
                                NULL, NULL));
  show(results, 4); /* 1 7 4 12 */

  int32_t columns[] = {1, 0, 1};
  const tenfold_view* keys = VIEW(TENFOLD_INT32, columns, 3);
  check(tenfold_reduce_by_key(TENFOLD_SUM, x, keys, 1, OUT(2, 2), NULL, NULL, NULL));
  show(results, 4); /* 5 3 3 13 */

  int64_t count;
  check(tenfold_group_words(3, 2, &count));
  const tenfold_view* words = VIEW(TENFOLD_INT32, calloc(count, sizeof(int32_t)), count);
  check(tenfold_group_keys(keys, 2, words, NULL));
  check(tenfold_reduce_by_groups(TENFOLD_MAX, x, words, 2, 1, OUT(2, 2), NULL, NULL, NULL));
  show(results, 4); /* 5 2 3 9 */
  free(words->data);

  const tenfold_view* arrays[] = {x, VIEW(TENFOLD_FLOAT32, values[0], 3)};
  check(tenfold_reduce_many(TENFOLD_SUM, arrays, 2, OUT(2), NULL, NULL, NULL));
  show(results, 2); /* 24 8 */
}

static void order(void) {
  int64_t indices[4];
  check(tenfold_top_k(x, 2, 1, 1, 1, OUT(2, 2), VIEW(TENFOLD_INT64, indices, 2, 2), NULL, NULL));
  show(results, 4); /* 5 2 9 4 */
  check(tenfold_median(x, &axis, 1, OUT(2), NULL, NULL));
  show(results, 2); /* 2 4 */
  const double q = 0.25;
  check(tenfold_quantile(x, &q, 1, &axis, 1, TENFOLD_LINEAR, OUT(1, 2), NULL, NULL));
  show(results, 2); /* 1.5 3.5 */
  check(tenfold_cumulative_sum(x, 1, 0, 0, OUT(2, 3), NULL, NULL));
  show(results, 6); /* 1 6 8 4 7 16 */
  check(tenfold_cumulative_prod(x, 1, 0, 1, OUT(2, 3), NULL, NULL));
  show(results, 6); /* 10 10 2 108 27 9 */
}

static void finished(void* numbers, tenfold_status status, const char* message) {
  if (status != TENFOLD_OK) fprintf(stderr, "%s\n", message);
  show(numbers, 2); /* 5 9 */
}

static void plans(void) {
  tenfold_plan* plan;
  check(tenfold_set_num_threads(2));
  check(tenfold_reduce(TENFOLD_MAX, x, &axis, 1, OUT(2), NULL, &plan));
  tenfold_plan_info info = {.size = sizeof info};
  check(tenfold_plan_get_info(plan, &info));

  void* workspace = malloc(info.workspace_bytes);
  const tenfold_operands operands = {.size = sizeof operands,
                                     .inputs = (const void*[]){values},
                                     .input_count = 1,
                                     .outputs = (void*[]){results},
                                     .output_count = 1,
                                     .workspace = workspace,
                                     .workspace_bytes = info.workspace_bytes};
  check(tenfold_plan_check(plan, &operands));
  check(tenfold_plan_run(plan, &operands));
  check(tenfold_on_completion(TENFOLD_CPU, 0, NULL, finished, results));
  free(workspace);
  tenfold_plan_destroy(plan);
}

static void write_to(void* file, const void* bytes, size_t count) { fwrite(bytes, 1, count, file); }

/* This needs NVRTC, but no GPU. */
static void compile_ahead(const char* folder) {
  tenfold_view input = *x;
  tenfold_view output = *OUT(2);
  input.data = output.data = NULL;
  input.device_kind = output.device_kind = TENFOLD_CUDA;
  const tenfold_options options = {.size = sizeof options, .architecture = "sm_90"};
  tenfold_plan* plan;
  check(tenfold_reduce(TENFOLD_SUM, &input, &axis, 1, &output, &options, &plan));
  check(tenfold_plan_compile(plan, TENFOLD_PTX, write_to, stderr));
  check(tenfold_plan_precompile(plan, folder));
  tenfold_plan_destroy(plan);
}

static void load(void* accumulator, const void* bytes, size_t count) {
  check(tenfold_accumulator_load(bytes, count, (tenfold_accumulator**)accumulator));
}

static void accumulators(void) {
  const tenfold_options exact = {.size = sizeof exact, .mode = TENFOLD_EXACT};
  tenfold_accumulator *sum, *copy;
  check(tenfold_accumulator_create(TENFOLD_SUM, &axis, 1, NULL, NULL, 0, &exact, &sum));
  check(tenfold_accumulator_update(sum, x, NULL, NULL, 0, NULL));
  check(tenfold_accumulator_save(sum, load, (void*)&copy));
  check(tenfold_accumulator_merge(sum, copy, NULL));
  check(tenfold_accumulator_result(sum, OUT(2), NULL, NULL));
  show(results, 2); /* 16 32 */
  tenfold_accumulator_destroy(copy);
  tenfold_accumulator_destroy(sum);
}

int main(int argc, char** argv) {
  reductions();
  maps();
  layers();
  groups();
  order();
  plans();
  accumulators();
  if (argc > 1) compile_ahead(argv[1]);
  return 0;
}
