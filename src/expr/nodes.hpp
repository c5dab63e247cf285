// What an Expr is made of.
#pragma once

#include "expr/functions.hpp"
#include "tenfold/problem.hpp"

namespace tenfold {

/// Nodes in one expression, and the depth of one.
inline constexpr int kMaxNodes = 512;

struct Expr::Node {
  enum class Kind {
    input,
    parameter,
    constant,
    cast,
    apply,
    // Those of fused problems alone. A row is the elements that one reduction takes in.
    reduce,
    mask,      ///< The element of `Options::where`.
    position,  ///< The element's index in its row.
    pick,      ///< An input's element at a position in the row, which the argument must be.
    total,     ///< A root: its argument, summed to the shape of its output.
  };
  /// A `Reduction`, less what the node's arguments hold.
  struct Settings {
    Mode mode = Mode::deterministic;
    bool masked = false;  ///< By the last argument.
    bool skip_nan = false;
    double parameter = 0;  ///< The order or the correction.
    std::optional<DType> dtype{};
    bool operator==(const Settings&) const = default;
  };

  Kind kind;
  int code = 0;  ///< An index, a DType, a Fn or an operation.
  Scalar constant = 0;
  std::vector<Expr> arguments{};
  Settings settings{};
  int result = 0;        ///< Which of a reduction's.
  bool relaxed = false;  ///< See `Instruction::relaxed`.
  int depth = 1;

  static Expr make(Node node);
};
using Node = Expr::Node;

/// Expressions as one list, arguments first, with each shared node once.
struct FlatExpr {
  struct Entry {
    const Node* node;
    std::array<int, 3> ids;

    [[nodiscard]] std::span<const int> arguments() const {
      return {ids.data(), node->arguments.size()};
    }
  };
  std::vector<Entry> entries;
  std::vector<int> roots;

  explicit FlatExpr(std::span<const Expr> expressions);

 private:
  int add(const Node& node);
};

}  // namespace tenfold
