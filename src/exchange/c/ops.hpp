#pragma once

#include "core/graph/node.hpp"
#include "exchange/c/code.hpp"

namespace gyre::c {

/// Throws `InputError` with the node's layer and the reason.
[[noreturn]] void refuse(const Node& node, const std::string& reason);

/// The shape of a value that the node makes or uses. Refuses one that is not known before the run.
Sizes fixed_shape(const Node& node, const Expr& x);

/// Whether the node computes a number from its `dims`.
bool is_size_op(const Node& node);

/// Writes what a node without a body needs, and gives its value. The operands of a size op are its `dims`.
Value write_op(Code& code, const Node& node, const std::vector<Value>& operands);

}  // namespace gyre::c
