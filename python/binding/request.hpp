// Reads the package's `Request` and `Form`, whose arrays reach the engine by other ways.
#pragma once

#include "convert.hpp"
#include "plan/operations.hpp"

namespace tenfold::python {

/// Borrows the fields of a `Request`, or of a tuple of its first ten or more.
struct Request {
  nb::handle op;
  nb::handle inputs;
  nb::handle axis;
  nb::handle keepdims;
  nb::handle dtype;
  nb::handle out;
  nb::handle where;
  nb::handle initial;
  nb::handle skip_nan;
  nb::handle mode;
  nb::handle parameter;
  nb::handle weights;
  nb::handle form;

  explicit Request(nb::handle fields);

  /// Sets the operation, and the options that are not arrays or `initial`.
  void start(Problem& problem) const;
  /// Sets the axes of a problem that has its inputs, and returns the shape of its results.
  Dims set_axes(Problem& problem) const;
  /// Whether `out` may have another shape than that.
  [[nodiscard]] bool takes_any_out() const;
  /// The problem as the form means it, once it has its outputs.
  void lower(Problem& problem) const;
  [[nodiscard]] bool has_axes() const;
  [[nodiscard]] bool has_map() const;
  /// Set where a Plan is wanted in place of a run.
  [[nodiscard]] std::optional<std::string> architecture() const;

 private:
  [[nodiscard]] bool has_groups() const;
  /// As `set_axes`. Offsets or keys come as a second input.
  Dims set_groups(Problem& problem) const;
};

/// Puts `value`, unless it is None, in the option that `op` takes: `ord` or `correction`.
template <class Options>
void set_parameter(Op op, nb::handle value, Options& options) {
  if (value.is_none()) return;
  const bool is_order = info(op).takes(kOrd);
  (is_order ? options.ord : options.correction) = real_of(value, is_order ? "ord" : "correction");
}

}  // namespace tenfold::python
