// What PyTorch's dispatcher calls in place of its own kernels. A model makes each such call with
// cold caches, where these few steps would take as long in Python as PyTorch's whole kernel.
#include <nanobind/stl/pair.h>

#include "bindings.hpp"
#include "replay.hpp"
#include "torch.hpp"

namespace tenfold::python {
namespace {

/// So many reasons are told apart. Those of the engine hold the values of arguments.
constexpr std::size_t kMostUses = 1000;

/// The places in a `_takeover.Route`.
constexpr int kName = 0, kHandler = 1, kOriginal = 2, kCounted = 3, kIsProduct = 4, kScopesKey = 5;

i64 bytes_of(nb::handle tensors) {
  static const nb::handle nbytes = interned("nbytes");
  if (!PyList_CheckExact(tensors.ptr())) return nb::cast<i64>(tensors.attr(nbytes));
  i64 bytes = 0;
  for (const nb::handle tensor : tensors) bytes += nb::cast<i64>(tensor.attr(nbytes));
  return bytes;
}

/// Adds a call to the scope's report. `reason` is None if it was taken.
void count(nb::handle scope, nb::handle name, nb::object reason, nb::handle reduced) {
  static const nb::handle field = interned("uses");
  const auto uses = nb::borrow<nb::dict>(scope.attr(field));
  if (!reason.is_none() && uses.size() >= kMostUses) reason = nb::str("other reasons");
  const i64 bytes = bytes_of(reduced);
  const nb::tuple key = nb::make_tuple(name, reason);
  const auto [calls, before] = nb::cast<std::pair<i64, i64>>(uses.get(key, nb::make_tuple(0, 0)));
  uses[key] = nb::make_tuple(calls + 1, before + bytes);
}

nb::object serve(const nb::tuple& route, const nb::args& arguments, const nb::kwargs& keywords) {
  static const nb::handle mode = interned("mode");
  static const nb::handle matmul = interned("matmul");
  const nb::object scopes = thread_local_object(route[kScopesKey]);
  const Py_ssize_t depth = scopes.is_valid() ? PyList_Size(scopes.ptr()) : 0;
  const nb::object scope =
      depth == 0 ? nb::none() : nb::borrow(PyList_GetItem(scopes.ptr(), depth - 1));
  if (depth != 0 && (route[kIsProduct].is(Py_False) || scope.attr(matmul).is(Py_True))) {
    nb::object result;
    nb::object reason = nb::none();
    try {
      result = call_handler(route[kHandler], scope.attr(mode), arguments, keywords);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
      reason = nb::str(error.value());
    }
    count(scope, route[kName], reason, arguments[nb::cast<std::size_t>(route[kCounted])]);
    if (result.is_valid()) return result;
  }
  return route[kOriginal](*arguments, **keywords);
}

}  // namespace

void bind_takeover(nb::module_& module) {
  module.def("serve", serve);
  module.def("call_handler", call_handler);
}

}  // namespace tenfold::python
