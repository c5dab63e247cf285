#include "api/accumulator.hpp"

#include "api/call.hpp"
#include "base/error.hpp"
#include "base/standard_floats.hpp"
#include "plan/operations.hpp"

namespace tenfold {
namespace {

bool is_indexed(Op op) { return info(op).gives(Result::index); }

Dims reduced_extents(const Dims& shape, u64 reduced) {
  return result_shape(shape, ~reduced, false);
}

/// The extents that indices run over. The first is never needed.
Dims index_extents(const Progress& progress) {
  return progress.options.extents.empty() ? reduced_extents(progress.shape, progress.reduced())
                                          : progress.options.extents;
}

i64 linear_index(const Dims& origin, const Dims& extents) {
  i64 index = 0;
  for (int i = 0; i < origin.size(); ++i) {
    if (__builtin_mul_overflow(index, extents[i], &index) ||
        __builtin_add_overflow(index, origin[i], &index) || index > i64{1} << 62) {
      fail(Code::limit_exceeded, "offset is ", origin, "; expected one whose index is below 2^62");
    }
  }
  return index;
}

/// The origin of what follows the chunks so far.
Dims next_origin(const Progress& progress) {
  Dims origin = index_extents(progress);
  for (int i = 0; i < origin.size(); ++i) origin[i] = i == 0 ? progress.length : 0;
  return origin;
}

std::optional<DType> type_of(const std::optional<ConstView>& view) {
  return view ? std::optional(view->dtype) : std::nullopt;
}

/// `other` has the types and shape of a chunk.
void check_same_layout(const Progress& progress, const Progress& other, Code code) {
  const std::vector<DType>& inputs = other.inputs;
  const Dims& shape = other.shape;
  if (other.weights != progress.weights) {
    const auto text = [](std::optional<DType> dtype) {
      return dtype ? join("weights of ", *dtype) : "no weights";
    };
    fail(code, "the chunk has ", text(other.weights), "; expected ", text(progress.weights),
         ", as the first had");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.size() != progress.inputs.size() || inputs[i] != progress.inputs[i]) {
      fail(code == Code::invalid_argument ? Code::invalid_type : code, "the chunk has type ",
           inputs[i], "; expected the first chunk's types, from ", progress.inputs[0]);
    }
  }
  // Without the whole's extents, indices assume that only the first reduced axis varies.
  const u64 reduced = progress.reduced();
  const u64 free =
      is_indexed(progress.op) && progress.options.extents.empty() ? reduced & -reduced : reduced;
  if (shape.size() != progress.shape.size() ||
      result_shape(shape, free, true) != result_shape(progress.shape, free, true)) {
    fail(code, "the chunk has shape ", shape, "; expected ",
         result_shape(progress.shape, free, true), ", with any extent along the ",
         free == reduced ? "reduced axes" : "first reduced axis (or give the whole's extents)");
  }
}

void check_origin(const Progress& progress, const Dims& origin, const Dims& chunk) {
  const Dims& whole = progress.options.extents;
  if (origin.size() != chunk.size() || (!whole.empty() && whole.size() != chunk.size())) {
    fail(Code::invalid_argument, "offset is ", origin, " and extents ", whole, "; expected ",
         chunk.size(), " entries, one for each reduced axis");
  }
  for (int i = 0; i < origin.size(); ++i) {
    const i64 limit = !whole.empty()                     ? whole[i]
                      : i > 0 && is_indexed(progress.op) ? chunk[i]
                                                         : i64{1} << 62;
    if (origin[i] < 0 || origin[i] > limit - chunk[i]) {
      fail(Code::invalid_argument, "offset is ", origin, " for a chunk of ", chunk,
           "; expected one inside ",
           whole.empty() ? "the whole, whose extents indices then need" : join(whole));
    }
  }
}

bool is_same(const Scalar& a, const Scalar& b) {
  const StandardFloats floats;
  const auto is_real = [](const Scalar& x) {
    return x.kind() == Scalar::Kind::real || x.kind() == Scalar::Kind::complex;
  };
  if (!is_real(a) && !is_real(b) && a.words() != b.words()) return false;
  const auto same = [](double x, double y) { return x == y || (x != x && y != y); };
  return same(a.number().real(), b.number().real()) && same(a.number().imag(), b.number().imag());
}

void check_mergeable(const Progress& ours, const Progress& theirs) {
  const AccumulatorOptions& a = ours.options;
  const AccumulatorOptions& b = theirs.options;
  const auto check = [](bool same, std::string_view what) {
    if (!same)
      fail(Code::invalid_state, "the other accumulator has another ", what, "; expected the same");
  };
  check(ours.op == theirs.op, "operation");
  check(a.mode == b.mode, "mode");
  check(a.dtype == b.dtype, "dtype");
  check(a.skip_nan == b.skip_nan && a.correction == b.correction && a.ord == b.ord,
        "skip_nan, correction or ord");
  check(a.extents == b.extents, "whole");
  check(!a.initial || !b.initial || is_same(*a.initial, *b.initial), "initial");
  if (!theirs.started()) return;
  const int rank = theirs.shape.size();
  if (ours.started()) check_same_layout(ours, theirs, Code::invalid_state);
  check(axis_mask(ours.axes.value_or(all_axes(rank)), rank) == theirs.reduced(), "set of axes");
}

/// A replayed graph would change the states behind the back of the host, which keeps their count.
constexpr std::string_view kUncapturable = "an accumulator";

const Progress& started(const Accumulator::Impl& impl) {
  const Progress& progress = impl.progress;
  if (!progress.started())
    fail(Code::invalid_state, "the accumulator has had no chunk; expected one, even if empty");
  return progress;
}

}  // namespace

void Accumulator::Impl::merge(const Progress& other, std::span<const Levels::Level> others,
                              void* stream) {
  check_mergeable(progress, other);
  Progress next = progress;
  if (!progress.started()) {
    next.inputs = other.inputs;
    next.weights = other.weights;
    next.shape = other.shape;
  }
  if (!next.options.initial && other.options.initial) {
    next.options.initial = other.options.initial;
    if (next.started()) std::ignore = next.reducer();
  }
  if (other.started()) {
    const Device device = progress.started() ? levels.device() : others[0].states.device();
    check_not_captured(device, stream, kUncapturable);
    const bool shifts = is_indexed(next.op) && !other.placed;
    const i64 first_index = shifts ? linear_index(next_origin(next), index_extents(next)) : 0;
    if (!progress.started()) levels = Levels(next, device);
    levels.merge(others, first_index, stream);
  }
  next.length = other.placed ? std::max(next.length, other.length)
                             : std::min(next.length + other.length, i64{1} << 61);
  next.placed = next.placed || other.placed;
  next.has_elements = next.has_elements || other.has_elements;
  progress = std::move(next);
}

void Accumulator::Impl::update_groups(const ConstView& x, int axis,
                                      const Problem::Grouping& grouping, i64 first_index,
                                      const ChunkOptions& options) {
  Problem problem = started(*this).empty_problem(x.device);
  problem.inputs = {x};
  problem.axes = {axis};
  problem.options.weights = options.weights;
  problem.options.where = options.where;
  problem.options.stream = options.stream;
  problem.grouping = grouping;
  const Dims shape = Request(problem, nullptr).output_shape();
  if (shape != tenfold::result_shape(progress.shape, progress.reduced(), false) ||
      progress.inputs != std::vector{x.dtype} || progress.weights != type_of(options.weights))
    fail(Code::internal, "an accumulator was not started for groups of shape ", shape);
  levels.add(problem, {.first_index = first_index});
  progress.placed = progress.has_elements = true;
}

Accumulator::Accumulator(Op op, const std::optional<Dims>& axes, const AccumulatorOptions& options)
    : impl_(std::make_unique<Impl>(Impl{{op, axes, options}})) {
  name(op);
  element_count(options.extents, "extents");
}
Accumulator::Accumulator(Accumulator&& other) noexcept = default;
Accumulator& Accumulator::operator=(Accumulator&& other) noexcept = default;
Accumulator::~Accumulator() = default;

void Accumulator::update(std::span<const ConstView> inputs, const ChunkOptions& options) {
  const Progress& progress = impl_->progress;
  Problem given{.op = progress.op, .inputs = {inputs.begin(), inputs.end()}};
  given.axes = progress.axes.value_or(all_axes(broadcast_rank(given)));
  const Dims shape = broadcast_shape(given);
  element_count(shape, "the chunk");

  // Progress is committed last, so that a refused chunk changes nothing.
  Progress next = progress;
  next.inputs.clear();
  for (const ConstView& input : inputs) next.inputs.push_back(input.dtype);
  next.weights = type_of(options.weights);
  next.shape = shape;
  if (progress.started()) {
    check_same_layout(progress, next, Code::invalid_argument);
    next.inputs = progress.inputs;
    next.shape = progress.shape;
  }
  const Dims extents = reduced_extents(shape, next.reduced());
  const Dims origin = options.offset.value_or(next_origin(next));
  check_origin(next, origin, extents);
  const Device device = inputs[0].device;
  check_not_captured(device, options.stream, kUncapturable);

  Problem problem = next.empty_problem(device);
  problem.inputs = std::move(given.inputs);
  problem.axes = given.axes;
  problem.options.weights = options.weights;
  problem.options.where = options.where;
  problem.options.stream = options.stream;
  Carry carry;
  if (is_indexed(next.op)) {
    carry.extents = next.options.extents;
    carry.first_index = linear_index(origin, index_extents(next));
  }
  if (!progress.started()) impl_->levels = Levels(next, device);
  impl_->levels.add(problem, carry);

  if (!origin.empty()) next.length = std::max(next.length, origin[0] + extents[0]);
  next.placed = next.placed || options.offset.has_value();
  next.has_elements = next.has_elements || element_count(extents, "the chunk") != 0;
  impl_->progress = std::move(next);
}

void Accumulator::merge(const Accumulator& other, void* stream) {
  if (&other == this && impl_->progress.started()) {
    check_not_captured(impl_->levels.device(), stream, kUncapturable);
    return merge(load(save()), stream);
  }
  impl_->merge(other.impl_->progress, other.impl_->levels.all(), stream);
}

void Accumulator::result(std::span<const View> outputs, void* stream) const {
  const Progress& progress = started(*impl_);
  const std::vector<DType> dtypes = result_types();
  if (outputs.size() != dtypes.size()) {
    fail(Code::invalid_argument, "there are ", outputs.size(), " outputs; expected ",
         dtypes.size());
  }
  if (is_indexed(progress.op) && !progress.has_elements) {
    fail(Code::invalid_argument, progress.op, " has had no element; expected at least one");
  }
  Problem problem = progress.empty_problem(outputs[0].device);
  for (View output : outputs) {
    const std::size_t i = problem.outputs.size();
    check_view(output, "out");
    if (output.dtype != dtypes[i] && !(dtypes[i] == DType::int64 && output.dtype == DType::int32)) {
      fail(Code::invalid_type, "out has type ", output.dtype, "; expected ", dtypes[i]);
    }
    if (output.shape == result_shape(true)) {
      output.strides = tenfold::result_shape(strides_of(output), progress.reduced(), false);
      output.shape = result_shape(false);
    }
    problem.outputs.push_back(output);
  }
  const Device device = outputs[0].device;
  check_not_captured(device, stream, kUncapturable);
  const Levels& levels = impl_->levels;
  const StateBuffer states =
      levels.total(device == levels.device() ? stream : nullptr).to(device, stream);
  const Carry carry{.prior = states.data(), .resumes = true};
  problem.options.stream = stream;
  states.use(stream, [&] { execute(*prepare(problem, {}, &carry), problem, &carry); });
}

Dims Accumulator::result_shape(bool keepdims) const {
  const Progress& progress = started(*impl_);
  return tenfold::result_shape(progress.shape, progress.reduced(), keepdims);
}

std::vector<DType> Accumulator::result_types() const { return started(*impl_).result_types(); }

std::vector<std::byte> Accumulator::save() const {
  return tenfold::save(impl_->progress, impl_->progress.started()
                                            ? std::span(impl_->levels.all())
                                            : std::span<const Levels::Level>());
}

Accumulator Accumulator::load(std::span<const std::byte> bytes) {
  Accumulator accumulator(Op::sum, std::nullopt);
  Impl& impl = *accumulator.impl_;
  std::vector<Levels::Level> levels = tenfold::load(bytes, impl.progress);
  if (!impl.progress.started()) return accumulator;
  if (levels.empty())
    fail(Code::invalid_state, "the saved accumulator has no states; expected some");
  impl.levels = Levels(impl.progress, Device::cpu(), std::move(levels));
  return accumulator;
}

}  // namespace tenfold
