#include "plan/operations.hpp"

#include "base/error.hpp"

namespace tenfold {
namespace {

using enum Result;

// clang-format off
constexpr auto kOperations = std::to_array<Operation>({
  {"sum",            "Sum",          recipes::sums,        "bircf", {sum},               kInitial | kExactMode | kAtomic},
  {"prod",           "Product",      recipes::products,    "bircf", {product},           kInitial | kExactMode},
  {"min",            "Min",          recipes::comparisons, "bir",   {smallest},          kInitial | kExactMode},
  {"max",            "Max",          recipes::comparisons, "bir",   {largest},           kInitial | kExactMode},
  {"mean",           "Mean",         recipes::means,       "birc",  {average},           kExactMode | kWeights},
  {"argmin",         "ArgMin",       recipes::comparisons, "bir",   {index},             kExactMode},
  {"argmax",         "ArgMax",       recipes::comparisons, "bir",   {index},             kExactMode},
  {"any",            "Sum",          recipes::truths,      "birc",  {truth},             kExactMode},
  {"all",            "Sum",          recipes::falsehoods,  "birc",  {truth},             kExactMode},
  {"count_nonzero",  "Sum",          recipes::truths,      "birc",  {count},             kExactMode},
  {"var",            "Moments",      recipes::variances,   "birc",  {measure},           kCorrection | kExactMode | kWeights},
  {"std",            "Moments",      recipes::deviations,  "birc",  {measure},           kCorrection | kExactMode | kWeights},
  {"vector_norm",    "Norm2",        recipes::norms,       "birc",  {measure},           kOrd | kExactMode},
  {"logsumexp",      "LogSumExp",    recipes::logarithms,  "bir",   {measure}},
  {"vecdot",         "Sum",          recipes::dots,        "bircf", {sum},               kInitial | kExactMode | kTwoInputs},
  {"minmax",         "MinMax",       recipes::comparisons, "bir",   {smallest, largest}, kInitial | kExactMode},
  {"var_mean",       "Moments",      recipes::variances,   "birc",  {measure, average},  kCorrection | kExactMode | kWeights},
  {"min_with_index", "MinWithIndex", recipes::comparisons, "bir",   {smallest, index},   kExactMode},
  {"max_with_index", "MaxWithIndex", recipes::comparisons, "bir",   {largest, index},    kExactMode},
});
constexpr auto kStatistics = std::to_array<Operation>({
  {"softmax", "SoftmaxTerms",       recipes::floats,     "r", {measure, measure}},
  {"softmax", "CoarseSoftmaxTerms", recipes::floats,     "r", {measure, measure}},
  {"norm",    "Moments",            recipes::deviations, "r", {measure, average}},
  {"norm",    "CoarseMoments",      recipes::deviations, "r", {measure, average}},
  {"norm",    "CoarseNorm2",        recipes::norms,      "r", {measure}},
});
// clang-format on

/// Such as "sum, prod or vecdot".
template <class What>
std::string those_that_take(What what) {
  std::string names;
  for (const Operation& each : kOperations) {
    if (each.takes(what)) names += join(names.empty() ? "" : ", ", each.name);
  }
  const std::size_t last = names.rfind(',');
  return last == std::string::npos ? names : names.replace(last, 1, " or");
}

}  // namespace

std::span<const Operation> operations() { return kOperations; }

const Operation& info(Op op) {
  if (static_cast<std::size_t>(op) >= kOperations.size()) {
    fail(Code::invalid_argument, "op is ", static_cast<int>(op), "; expected 0 to ",
         kOperations.size() - 1);
  }
  return kOperations[static_cast<std::size_t>(op)];
}

const Operation& operation_of(const Node& reduction) {
  return reduction.code < 0 ? kStatistics[-1 - reduction.code] : kOperations[reduction.code];
}

std::string_view name(Op op) { return info(op).name; }

DType result_type(const Operation& op, DType dtype, int which) {
  if (!op.takes(kind(dtype))) {
    kind(dtype) == Kind::field ? fail(Code::invalid_type, op.name, " has no meaning in ", dtype,
                                      "; expected ", those_that_take(Kind::field))
                               : fail(Code::invalid_type, op.name, " is not defined for ", dtype,
                                      "; expected a real type");
  }
  const Result result = op.results[which];
  if (result == smallest || result == largest) return dtype;
  if (result == index || result == count) return DType::int64;
  if (result == truth) return DType::boolean;
  if (is_integral(dtype))
    return result == sum || result == product ? total_type(dtype) : DType::float64;
  if (info(dtype).size == 1) return DType::float32;
  return result == measure ? real_part(dtype) : dtype;
}

std::vector<DType> with_type(const Operation& op, std::vector<DType> natural, DType wanted) {
  for (std::size_t i = 0; i < natural.size(); ++i) {
    const bool second = i % op.result_count() == 1;
    if (second && op.results[1] == index) continue;
    const bool stays_complex = second && kind(natural[i]) == Kind::complex;
    natural[i] = stays_complex ? promote(wanted, DType::complex64) : wanted;
  }
  return natural;
}

void check_result_type(std::string_view what, DType natural, DType dtype) {
  const bool allowed =
      kind(natural) == Kind::field || kind(dtype) == Kind::field || dtype == DType::boolean
          ? dtype == natural
          : is_integral(natural) || kind(dtype) >= kind(natural);
  if (!allowed) {
    fail(Code::invalid_type, "the result type is ", dtype, ", which cannot hold this ", what,
         "; expected ", natural, is_inexact(natural) ? " or another type of its kind" : "");
  }
}

void check_options_apply(const Needs& needs) {
  const Operation& operation = needs.operation;
  const std::string_view op = operation.name;
  const Problem& problem = needs.request.problem;
  const Options& options = needs.options;
  const DType element = needs.element;
  if (options.initial && !operation.takes(kInitial)) {
    fail(Code::invalid_argument, "initial is given, but ", op, " takes none; expected ",
         those_that_take(kInitial));
  }
  if (options.weights && !operation.takes(kWeights)) {
    fail(Code::invalid_argument, "weights is given, but ", op, " takes none; expected ",
         those_that_take(kWeights));
  }
  const bool scales = !is_one(options.alpha) || !is_zero(options.beta);
  if (scales && (problem.outputs.size() > 1 || operation.gives(index))) {
    fail(Code::invalid_argument, "alpha or beta is given for ", op,
         "; expected a single result that is not an index");
  }
  if (problem.atomic && (!operation.takes(kAtomic) || scales)) {
    fail(Code::invalid_argument, "atomic is set for ", op, "; expected ", those_that_take(kAtomic),
         ", without alpha or beta");
  }
  for (const Fn fn : {options.op_a, options.op_c}) {
    if (info(fn).arity != 1) {
      fail(Code::invalid_argument, "op_a or op_c is ", info(fn).name,
           "; expected a unary function");
    }
  }
  if (options.mode != Mode::exact) return;
  if (!operation.takes(kExactMode)) {
    fail(Code::unsupported, "mode is exact, which ", op, " of ", element,
         " cannot keep; expected deterministic");
  }
  if (scales || (problem.atomic && is_inexact(element))) {
    fail(Code::unsupported, "mode is exact, which ", scales ? "alpha and beta" : "sum_into",
         " cannot keep; expected deterministic");
  }
}

}  // namespace tenfold
