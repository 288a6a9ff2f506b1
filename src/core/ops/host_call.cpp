#include "core/ops/host_call.hpp"

#include <bit>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

Type host_call_type(const Node& /*node*/) { return {float32, {}}; }
Type host_map_type(const Node& node) { return type_of(node.operands[0]); }

void evaluate_host_call(const Evaluation& e) {
  const HostFunction& function = *host_function_of(e.node);
  if (!function.enabled) return fill_with_zeros(e.result);
  function.run(e.operands, e.result);
}

void differentiate_host_map(Backward& b) { b.add(0, apply(*b.node().op, {b.gradient()}, b.node().attributes)); }

// ints: {the function's address, the order}; text: its name. `all_ops` leaves them out, so no file can name them.
const Op host_call_op{"host_call", -1, host_call_type, evaluate_host_call, nullptr, {.may_fail = true}};
const Op host_map_op{"host_map", 1, host_map_type, evaluate_host_call, differentiate_host_map, {.may_fail = true}};

Attributes host_attributes(const HostFunction& function, const std::string& name, HostCallOrder order) {
  return {.ints = {std::bit_cast<std::intptr_t>(&function), static_cast<std::int64_t>(order)}, .text = name};
}

}  // namespace

Expr call_on_host(const HostFunction& function, const std::string& name, std::vector<Expr> operands,
                  HostCallOrder order) {
  const LayerLabel label(operands.at(0).graph(), name);
  return apply(host_call_op, std::move(operands), host_attributes(function, name, order));
}

Expr map_on_host(const HostFunction& function, const std::string& name, const Expr& x) {
  return apply(host_map_op, {x}, host_attributes(function, name, HostCallOrder::any));
}

const HostFunction* host_function_of(const Node& node) {
  if (node.op->evaluate != evaluate_host_call) return nullptr;
  return std::bit_cast<const HostFunction*>(static_cast<std::intptr_t>(node.attributes.ints[0]));
}

bool is_early_host_call(const Node& node) {
  return node.op == &host_call_op && node.attributes.ints[1] == static_cast<std::int64_t>(HostCallOrder::early);
}

}  // namespace gyre
