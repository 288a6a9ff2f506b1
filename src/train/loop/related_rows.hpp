#pragma once

#include "core/graph/node.hpp"

namespace gyre {

/// The first node at which a row of the batch comes to depend on other rows, on the way to `loss`. Null if there is
/// none, so that the rows can be computed apart. Sums that ranks share, such as batch norm's, do not count.
///
/// It goes by the shapes: a value that lost the batch axis flows back into the rows, a value has that axis twice, or
/// rows are moved along it.
const Node* node_that_relates_rows(const Expr& loss);

}  // namespace gyre
