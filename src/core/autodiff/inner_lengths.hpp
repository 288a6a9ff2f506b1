#pragma once

#include <optional>
#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

/// The results of a loop that equals `node`'s, but whose inner loops skip the rows that it has finished.
///
/// A finished row holds zeros, on which a body may give NaN, as by dividing. A loop's gradient keeps that out of the
/// weights' gradients by masking the rows where it sums over them, but cannot see into an inner loop. So each inner
/// loop gets lengths of its own, all its steps in an active row and none in a finished one, and then masks for itself.
///
/// Empty if the rows still are not independent.
std::optional<std::vector<Expr>> with_inner_lengths(const Node& node);

}  // namespace gyre
