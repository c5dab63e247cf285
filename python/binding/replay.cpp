#include "replay.hpp"

#include "api/call.hpp"
#include "base/lru_cache.hpp"
#include "bindings.hpp"
#include "torch.hpp"

namespace tenfold::python {
namespace {

constexpr std::size_t kKeptReplays = 256;
constexpr int kMostTensors = 8;

/// All of a call's arguments but the addresses and elements of its tensors.
class Signature {
 public:
  explicit Signature(std::string& bytes) : bytes_(bytes) { bytes_.clear(); }

  /// Returns false for a value that it cannot stand for.
  bool add(nb::handle value) {
    PyObject* const object = value.ptr();
    add_word(reinterpret_cast<i64>(Py_TYPE(object)));
    if (is_tensor(value)) return add_tensor(value);
    if (PyLong_CheckExact(object)) {
      int overflow = 0;
      add_word(PyLong_AsLongLongAndOverflow(object, &overflow));
      return overflow == 0;
    }
    if (PyList_CheckExact(object)) {
      add_word(PyList_Size(object));
      for (Py_ssize_t i = 0; i < PyList_Size(object); ++i) {
        if (!PyLong_Check(PyList_GetItem(object, i)) || !add(PyList_GetItem(object, i)))
          return false;
      }
    } else if (PyUnicode_CheckExact(object)) {
      const auto text = nb::cast<std::string_view>(value);
      add_word(std::ssize(text));
      bytes_.append(text);
    } else if (PyFloat_CheckExact(object)) {
      add_word(std::bit_cast<i64>(PyFloat_AsDouble(object)));
    } else {
      add_lasting(value);
      return value.is_none() || PyBool_Check(object) || is_torch_dtype(value);
    }
    return true;
  }
  /// For an object that is never freed.
  void add_lasting(nb::handle value) { add_word(reinterpret_cast<i64>(value.ptr())); }

  [[nodiscard]] nb::handle tensor(int place) const { return tensors_[place]; }
  [[nodiscard]] const void* address(int place) const { return addresses_[place]; }
  /// Of the one tensor that starts at an address; -1 if none does, or several.
  [[nodiscard]] int place_of(const void* address) const {
    const std::span all(addresses_.data(), count_);
    if (std::ranges::count(all, address) != 1) return -1;
    return static_cast<int>(std::ranges::find(all, address) - all.begin());
  }

 private:
  void add_word(i64 word) { bytes_.append(reinterpret_cast<const char*>(&word), sizeof word); }

  bool add_tensor(nb::handle tensor) {
    try {
      const View view = view_of(tensor, false);
      // A view does not say whether it is conjugated.
      if (count_ == kMostTensors || kind(view.dtype) == Kind::complex) return false;
      const bool aligned = reinterpret_cast<i64>(+view.data) % info(view.dtype).size == 0;
      for (const int word : {static_cast<int>(view.dtype), static_cast<int>(view.device.kind),
                             view.device.index, view.shape.size(), aligned ? 1 : 0})
        add_word(word);
      for (const Dims* const dims : {&view.shape, &view.strides})
        bytes_.append(reinterpret_cast<const char*>(dims->begin()), dims->size() * sizeof(i64));
      tensors_[count_] = tensor;
      addresses_[count_++] = view.data;
      return true;
    } catch (const std::exception&) {
      return false;  // The handler says what is wrong with it.
    }
  }

  std::string& bytes_;
  std::array<nb::handle, kMostTensors> tensors_;
  std::array<const void*, kMostTensors> addresses_{};
  int count_ = 0;
};

/// The one run that a handler made of its arguments, and whose results it returned.
struct Replay {
  Problem problem;
  std::shared_ptr<const Prepared> prepared;  ///< Null where the handler did anything else.
  std::shared_ptr<const KnownMap> map;
  std::vector<Dims> shapes{};  ///< Of the new tensors, to whose views lowering may have added axes.
  std::vector<int> inputs{};   ///< The place of each among the tensors.
  std::vector<int> results{};  ///< The place of each among the outputs, or -1 for None.
  bool is_tuple = false;

  [[nodiscard]] nb::object run(const Signature& signature) const {
    std::array<const void*, kMaxOperands> from{};
    std::array<void*, kMaxTargets> to{};
    for (std::size_t i = 0; i < inputs.size(); ++i) from[i] = signature.address(inputs[i]);
    const nb::handle x = signature.tensor(inputs[0]);
    Results arrays = Results::like(x, prepared->device);
    for (std::size_t i = 0; i < shapes.size(); ++i)
      to[i] = arrays.add(shapes[i], problem.outputs[i].dtype).data;

    const Operands operands{{from.data(), inputs.size()}, {to.data(), shapes.size()}};
    const Call call{
        problem, map ? &map->flat : nullptr, operands, {current_stream(x, prepared->device)}};
    unlocked_if_long(*prepared, [&] { execute(*prepared, call, Addresses::trusted); });

    const std::vector<nb::object> made = arrays.take();
    if (!is_tuple) return made[results[0]];
    const auto tuple = nb::steal(PyTuple_New(std::ssize(results)));
    for (int i = 0; i < std::ssize(results); ++i) {
      nb::object item = results[i] < 0 ? nb::none() : made[results[i]];
      PyTuple_SetItem(tuple.ptr(), i, item.release().ptr());
    }
    return tuple;
  }
};

/// Watches this thread's runs for as long as it lives.
class Recorder {
 public:
  Recorder() : outer_(std::exchange(current(), this)) {}
  Recorder(const Recorder&) = delete;
  ~Recorder() { current() = outer_; }

  static Recorder*& current() {
    thread_local Recorder* recorder = nullptr;
    return recorder;
  }

  void add(const Problem& problem, const std::shared_ptr<const Prepared>& prepared,
           std::span<const nb::object> results) {
    const Options& options = problem.options;
    const bool has_more_views = options.where || options.weights || problem.grouping;
    if (++runs_ > 1 || has_more_views || results.size() != problem.outputs.size()) return;
    replay_ = {problem, prepared, problem.map.empty() ? nullptr : known_map(problem.map)};
    for (const nb::handle result : results) replay_.shapes.push_back(view_of(result, false).shape);
    made_.assign(results.begin(), results.end());
  }

  Replay finish(const Signature& signature, nb::handle result) {
    if (runs_ != 1 || !replay_.prepared) return {};
    for (const ConstView& input : replay_.problem.inputs) {
      replay_.inputs.push_back(signature.place_of(input.data));
      if (replay_.inputs.back() < 0) return {};
    }
    replay_.is_tuple = PyTuple_CheckExact(result.ptr());
    for (const nb::handle item : replay_.is_tuple ? nb::borrow(result) : nb::make_tuple(result)) {
      const auto found = std::ranges::find(made_, item.ptr(), &nb::object::ptr);
      if (found == made_.end() && !(replay_.is_tuple && item.is_none())) return {};
      replay_.results.push_back(item.is_none() ? -1 : static_cast<int>(found - made_.begin()));
    }
    return std::move(replay_);
  }

 private:
  Recorder* outer_;
  int runs_ = 0;
  Replay replay_;
  std::vector<nb::object> made_;
};

}  // namespace

nb::object call_handler(nb::handle handler, nb::handle mode, const nb::tuple& arguments,
                        const nb::dict& keywords) {
  static auto& replays = *new LruCache<const Replay>(kKeptReplays);
  thread_local std::string bytes;
  const auto call = [&] { return handler(mode, *arguments, **keywords); };
  Signature signature(bytes);
  signature.add_lasting(handler);
  bool is_known = signature.add(mode);
  for (const nb::handle argument : arguments) is_known = is_known && signature.add(argument);
  for (const auto [name, value] : keywords)
    is_known = is_known && signature.add(name) && signature.add(value);
  if (!is_known) return call();

  nb::object result;
  const std::shared_ptr<const Replay> replay = replays.get(bytes, [&] {
    Recorder recorder;
    result = call();
    return std::make_shared<const Replay>(recorder.finish(signature, result));
  });
  return result.is_valid() ? result : replay->prepared ? replay->run(signature) : call();
}

void record_run(const Problem& problem, const std::shared_ptr<const Prepared>& prepared,
                std::span<const nb::object> results) {
  if (Recorder* const recorder = Recorder::current()) recorder->add(problem, prepared, results);
}

}  // namespace tenfold::python
