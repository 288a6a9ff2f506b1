#pragma once

#include <string>
#include <vector>

#include "gyre/core/graph.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// The input of a graph that takes one tensor of a batch.
struct Placeholder {
  std::string name;
  Expr value;
};

/// One for each tensor of a batch, under that tensor's name, with the run-time size "batch".
std::vector<Placeholder> make_placeholders(Graph& graph, const Signature& signature);

Expr placeholder_named(const std::vector<Placeholder>& placeholders, const std::string& name);

}  // namespace gyre
