#pragma once

#include <functional>
#include <vector>

#include "core/node.hpp"
#include "gyre/core/json.hpp"

// A graph as JSON, with no code for any op but the loop. docs/model-file.md gives the layout.
namespace gyre {

/// The nodes that `results` need, without their gradient rules. Inputs and variables are written by name.
Json graph_to_json(const std::vector<Expr>& results);

/// Gives the value of an input or a variable of that name, which the file says has `type`.
using FindLeaf = std::function<Expr(const Op& op, const std::string& name, const Type& type)>;

/// Builds the nodes through the ops' own checks, and gives the results.
std::vector<Expr> graph_from_json(const Json& json, Graph& graph, const FindLeaf& find_leaf);

}  // namespace gyre
