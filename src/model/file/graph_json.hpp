#pragma once

#include <functional>
#include <vector>

#include "core/graph/node.hpp"
#include "gyre/core/json.hpp"

// A graph as JSON, with no code for any op but the loop. docs/formats.md gives the layout.
namespace gyre {

/// Whether a file may hold it. A prediction draws no random numbers, and needs no rule for a gradient.
bool can_be_saved(const Op& op);

/// The nodes that `results` need, without their gradient rules. Inputs and variables are written by name.
Json graph_to_json(const std::vector<Expr>& results);

/// Gives the value of an input or a variable of that name, which the file says has `type`.
using FindLeaf = std::function<Expr(const Op& op, const std::string& name, const Type& type)>;

/// Builds the nodes through the ops' own checks, and gives the results.
std::vector<Expr> graph_from_json(const Json& json, Graph& graph, const FindLeaf& find_leaf);

}  // namespace gyre
