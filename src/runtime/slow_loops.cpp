#include "runtime/slow_loops.hpp"

#include <algorithm>

#include "compile/rows/loop_rows.hpp"
#include "core/messages/message.hpp"

namespace gyre {

std::vector<std::string> slow_loops(const Function& function) {
  const std::vector<Expr>& results = function.optimized_outputs();
  std::vector<std::string> found;
  if (results.empty()) return found;
  for (const Node* node : nodes_needed(results, root_scope(results[0].graph()))) {
    if (node->op != &op::loop || loop_of(*node).branch) continue;
    const Loop& loop = loop_of(*node);
    // A loop that was split off to draw masks or to count does little work.
    if (std::ranges::none_of(loop.carries, [](const Loop::Carry& c) { return is_floating(c.parameter.dtype()); }))
      continue;
    const auto [form, reason] = choose_form(loop);
    if (reason.empty()) continue;
    found.push_back(message("the loop '", loop.name, "' runs ",
                            form == LoopForm::one_row ? "on one thread" : "step by step", ", because ", reason));
  }
  return found;
}

}  // namespace gyre
