#pragma once

// Ops that call back into the program that runs a graph, as to exchange gradients with other processes. They run on the
// host whatever the device, and no file can hold one.
#include <functional>
#include <span>
#include <string>

#include "core/graph/node.hpp"

namespace gyre {

/// Must outlive every call of a function that was compiled with it.
struct HostFunction {
  /// Writes all of `result`, which has its type and shape.
  std::function<void(std::span<const Tensor* const> operands, Tensor& result)> run;
  /// If not, the result is zero, and no operand need leave a GPU.
  bool enabled = true;
};

/// `early` has the schedule compute the operands and make the call before all other work.
enum class HostCallOrder : std::uint8_t { any, early };

/// A float32 scalar. Like any op, it runs only if that is used. At least one operand must not be a constant.
Expr call_on_host(const HostFunction& function, const std::string& name, std::vector<Expr> operands,
                  HostCallOrder order = HostCallOrder::any);

/// For a linear function that is its own transpose, such as a sum over processes, and so also gives its own gradient.
Expr map_on_host(const HostFunction& function, const std::string& name, const Expr& x);

/// Null for any other op.
const HostFunction* host_function_of(const Node& node);
bool is_early_host_call(const Node& node);

}  // namespace gyre
