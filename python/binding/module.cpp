#include "bindings.hpp"
#include "cpu/kernels.hpp"
#include "cuda/runtime/context.hpp"
#include "cuda/runtime/disk_cache.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "plan/operations.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::python {
namespace {

PyObject* exception_for(Code code) {
  if (code == Code::invalid_type || code == Code::not_atomic) return PyExc_TypeError;
  if (code == Code::out_of_memory) return PyExc_MemoryError;
  return code < Code::unavailable ? PyExc_ValueError : PyExc_RuntimeError;
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetString(exception_for(error.code()), error.what());
  }
}

void bind_tables(nb::module_& module) {
  std::vector<std::string_view> dtypes;
  std::vector<std::vector<int>> words;
  for (const DTypeInfo& type : kDTypes) {
    dtypes.push_back(name(static_cast<DType>(dtypes.size())));
    words.push_back({type.unit(), type.degree});
  }
  std::vector<std::string_view> ops;
  nb::dict traits;
  for (const Operation& op : operations()) {
    ops.push_back(op.name);
    nb::list own;
    for (const auto& [has, trait] : {std::pair{op.result_count() == 2, "pair"},
                                     {op.inputs() == 2, "dot"},
                                     {op.gives(Result::index), "index"},
                                     {op.takes(kCorrection), "correction"},
                                     {op.takes(kOrd), "ord"},
                                     {op.lacks_identity(), "needs_initial"}}) {
      if (has) own.append(trait);
    }
    traits[op.name.data()] = own;
  }
  std::vector<std::string_view> functions;
  functions.reserve(kFunctions.size());
  for (const FunctionInfo& function : kFunctions) functions.push_back(function.name);
  module.attr("DTYPES") = dtypes;
  module.attr("WORDS") = words;
  module.attr("OPS") = ops;
  module.attr("TRAITS") = traits;
  module.attr("FUNCTIONS") = functions;
  module.attr("VERSION") = version();
  module.def("result_types", [](int op) {
    nb::dict results;
    for (int given = 0; given < static_cast<int>(DType::koalabear); ++given) {
      if (info(static_cast<Op>(op)).takes(kind(static_cast<DType>(given))))
        results[nb::int_(given)] =
            static_cast<int>(result_type(info(static_cast<Op>(op)), static_cast<DType>(given), 0));
    }
    return results;
  });
}

void bind_system(nb::module_& module) {
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("instruction_sets", cpu::instruction_sets);
  module.def("add_nvrtc_candidate", cuda::add_nvrtc_candidate);
  module.def("nvrtc_version", cuda::nvrtc_version);
  module.def("cache_folder", [] { return cuda::DiskCache::default_folder().string(); });
  module.def("device_names", [] {
    std::vector<std::string> names(cuda::Context::device_count());
    for (int i = 0; i < std::ssize(names); ++i) names[i] = cuda::Context::of(i).name();
    return names;
  });
  module.def("device_array", [](int device, nb::handle shape, int dtype) {
    return device_array(device, dims_of(shape, "shape"), static_cast<DType>(dtype));
  });
  module.def(
      "wait",
      [](int device) {
        const cuda::Context::Current current(cuda::Context::of(device));
        cuda::check(cuda::driver().cuStreamSynchronize(nullptr), "the stream's work");
      },
      nb::call_guard<Unlocked>());

  module.def(
      "override",
      [](int family, int splits, bool skip_fast_pass, bool wide_indices, bool streams,
         const std::vector<int>& knobs, std::string_view instruction_set, bool unfused) {
        Overrides forced{static_cast<Family>(family), splits, skip_fast_pass, wide_indices,
                         streams};
        forced.unfused = unfused;
        std::copy_n(knobs.begin(), std::min(knobs.size(), forced.knobs.size()),
                    forced.knobs.begin());
        if (!instruction_set.empty())
          forced.instruction_set = static_cast<int>(std::hash<std::string_view>{}(instruction_set));
        cpu::choose_instruction_set(instruction_set);
        overrides() = forced;
      },
      nb::arg("family") = 0, nb::arg("splits") = 0, nb::arg("skip_fast_pass") = false,
      nb::arg("wide_indices") = false, nb::arg("streams") = false,
      nb::arg("knobs") = std::vector<int>{}, nb::arg("instruction_set") = "",
      nb::arg("unfused") = false);
}

}  // namespace
}  // namespace tenfold::python

NB_MODULE(_core, module) {
  using namespace tenfold::python;
  import_numpy();
  nb::register_exception_translator(translate);
  bind_tables(module);
  bind_system(module);
  bind_expressions(module);
  bind_reduce(module);
  bind_accumulator(module);
  bind_takeover(module);
  bind_xla(module);
}
