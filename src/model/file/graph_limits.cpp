#include "model/file/graph_limits.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

constexpr double max_elements = 0x1p32;
constexpr std::int64_t max_fixed_steps = 1 << 24;
constexpr std::int64_t max_open_steps = 1'000'000;

double magnitude(const Dim& size) {
  double total = std::abs(static_cast<double>(DimTerms::constant_of(size)));
  for (const DimTerms::Term& term : DimTerms::of(size)) total += std::abs(static_cast<double>(term.factor));
  return std::max(total, 1.0);
}

}  // namespace

void require_modest_size(const Expr& value) {
  double elements = 1;
  for (const Dim& size : value.shape()) elements *= magnitude(size);
  if (elements > max_elements) fail("its graph has the value ", value, ", which is past the limit of 2^32 elements");
}

double nested_steps(const Loop& loop, double outer_steps) {
  const double steps = loop.enter.defined() || !loop.steps ? outer_steps : outer_steps * magnitude(*loop.steps);
  if (steps > max_fixed_steps)
    fail("with those around it, the loop ", in_quotes(loop.name), " is past the limit of ", max_fixed_steps, " steps");
  return steps;
}

void guard_against_endless(Loop& loop) {
  if (!loop.stops() || (loop.steps && magnitude(*loop.steps) <= max_open_steps)) return;
  const Expr step = check_index(loop.scope->index, max_open_steps,
                                message("the loop ", in_quotes(loop.name), " never ends: its step"));
  loop.proceed = loop.proceed && step >= 0;
}

}  // namespace gyre
