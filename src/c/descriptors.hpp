// C descriptors as C++ values, and exceptions as statuses.
#pragma once

#include <cstring>

#include "base/error.hpp"
#include "tenfold/tenfold.h"
#include "tenfold/tenfold.hpp"

struct tenfold_expr {
  tenfold::Expr value;
};
struct tenfold_plan {
  tenfold::Plan value;
  std::string kernel{value.kernel()};
  std::string description = value.describe();
};

namespace tenfold::c {

/// Records the message of the exception being handled, and returns its status.
tenfold_status current_status() noexcept;

template <class Body>
tenfold_status guarded(Body&& body) noexcept {
  try {
    body();
    return TENFOLD_OK;
  } catch (...) {
    return current_status();
  }
}

template <class T>
T& required(T* pointer, std::string_view what) {
  if (pointer == nullptr) fail(Code::invalid_argument, what, " is NULL; expected a pointer");
  return *pointer;
}

/// Of `reduce_many`, and of quantiles. A larger count is taken for a mistake.
inline constexpr std::size_t kMostArrays = 1 << 24;

/// The default `most` is above every other limit of the library's own.
template <class T>
std::span<T> array_of(T* items, std::size_t count, std::string_view what, std::size_t most = 1024) {
  if (count > most) {
    fail(Code::limit_exceeded, what, " has ", static_cast<std::int64_t>(count),
         " entries; expected 0 to ", most);
  }
  return {count == 0 ? items : &required(items, what), count};
}

/// Where a struct's fields end in the middle of a word.
template <class T>
inline constexpr std::array<std::size_t, 0> kHalfWordEnds{};
template <>
inline constexpr std::array kHalfWordEnds<tenfold_view>{offsetof(tenfold_view, rank),
                                                        offsetof(tenfold_view, device_index)};
template <>
inline constexpr std::array kHalfWordEnds<tenfold_options>{offsetof(tenfold_options, skip_nan),
                                                           offsetof(tenfold_options, op_c),
                                                           offsetof(tenfold_options, order)};
template <>
inline constexpr std::array kHalfWordEnds<tenfold_functor>{offsetof(tenfold_functor, dtype),
                                                           offsetof(tenfold_functor, width) + 4};
template <>
inline constexpr std::array kHalfWordEnds<tenfold_problem>{offsetof(tenfold_problem, axis_count)};

/// A copy of a struct from any version of the header. A newer one may use only our fields.
template <class T>
T read(const T* given, std::string_view what) {
  const std::size_t size = required(given, what).size;
  const bool cuts_field =
      size < sizeof(T) && size % 8 != 0 && std::ranges::count(kHalfWordEnds<T>, size) == 0;
  if (size < sizeof(std::size_t) || size > 4096 || cuts_field) {
    fail(Code::invalid_argument, what, ".size is ", size, "; expected its sizeof, such as ",
         sizeof(T));
  }
  const auto* const bytes = reinterpret_cast<const char*>(given);
  if (size > sizeof(T) &&
      std::any_of(bytes + sizeof(T), bytes + size, [](char byte) { return byte != 0; })) {
    fail(Code::unsupported, what, " sets a field past byte ", sizeof(T),
         "; expected a newer tenfold for that");
  }
  T copy{};
  std::memcpy(&copy, given, std::min(size, sizeof(T)));
  return copy;
}

inline tenfold_options read_options(const tenfold_options* options) {
  return options == nullptr ? tenfold_options{} : read(options, "options");
}

Dims dims_of(const std::int64_t* values, std::int32_t count, std::string_view what);
View view_of(const tenfold_view* view, std::string_view what);
Scalar scalar_of(const tenfold_scalar& scalar);
Options options_of(const tenfold_options* options);
std::vector<Expr> expressions_of(const tenfold_expr* const* list, std::size_t count,
                                 std::string_view what);
Problem problem_of(const tenfold_problem* problem);

/// The first view, and the second unless it is NULL.
template <class V>
std::vector<V> views_of(const tenfold_view* first, const tenfold_view* second,
                        std::string_view what) {
  std::vector<V> views{view_of(first, what)};
  if (second != nullptr) views.push_back(view_of(second, what));
  return views;
}

/// Runs the problem that `lower(options)` gives, or plans it.
template <class Lower>
tenfold_status submit(const tenfold_options* options, tenfold_plan** plan, Lower lower) {
  return guarded([&] {
    const Problem problem = lower(options_of(options));
    if (plan == nullptr) return reduce(problem);
    const char* const architecture = read_options(options).architecture;
    *plan = new tenfold_plan{Plan(problem, architecture != nullptr ? architecture : "")};
  });
}

template <class Handle, class Make>
tenfold_status create(Handle** handle, Make make) {
  return guarded([&] {
    Handle*& place = required(handle, "the place for the handle");
    place = new Handle{make()};
  });
}

}  // namespace tenfold::c
