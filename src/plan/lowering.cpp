#include "plan/lowering.hpp"

#include "base/error.hpp"

namespace tenfold {

int checked_index(const Node& node, std::size_t size) {
  if (static_cast<std::size_t>(node.code) >= size) {
    fail(Code::invalid_argument, "map uses ",
         node.kind == Node::Kind::input ? "input " : "parameter ", node.code,
         "; expected one below ", size);
  }
  return node.code;
}

Value Lowering::value(int id) {
  if (!values_[id]) values_[id] = source_(id, *this);
  if (!values_[id]) values_[id] = compute(id);
  return *values_[id];
}

Value Lowering::strong(int id) {
  const Value result = value(id);
  return result.weak ? build_.cast(result, result.dtype) : result;
}

Value Lowering::compute(int id) {
  const Node& node = *map_.entries[id].node;
  const std::vector<Scalar>& parameters = problem_.options.parameters;
  std::vector<Value> arguments;
  for (const int argument : map_.entries[id].arguments()) arguments.push_back(value(argument));
  switch (node.kind) {
    case Node::Kind::parameter:
      return Builder::scalar(ScalarSlot::Source::parameter, node.code,
                             parameters[checked_index(node, parameters.size())]);
    case Node::Kind::constant:
      return Builder::scalar(ScalarSlot::Source::constant, id, node.constant);
    case Node::Kind::cast:
      return build_.cast(arguments[0], static_cast<DType>(node.code));
    case Node::Kind::apply: {
      Value result = build_.apply(static_cast<Fn>(node.code), arguments, node.relaxed);
      // So that x * (1 - p) has the type of x. A plain reduction's map makes 1 - p a float64.
      result.weak |= problem_.fused && std::ranges::all_of(arguments, &Value::weak);
      return result;
    }
    default:
      fail(Code::invalid_argument, "map holds a reduction; expected none, or a call of fuse");
  }
}

}  // namespace tenfold
