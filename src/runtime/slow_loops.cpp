#include "runtime/slow_loops.hpp"

#include "compile/rows/loop_rows.hpp"
#include "core/messages/message.hpp"

namespace gyre {

std::vector<std::string> slow_loops(const Function& function) {
  const std::vector<Expr>& results = function.optimized_outputs();
  std::vector<std::string> found;
  if (results.empty()) return found;
  for (const Node* node : nodes_needed(results, root_scope(results[0].graph()))) {
    if (node->op != &op::loop) continue;
    const Loop& loop = loop_of(*node);
    const auto [form, reason] = choose_form(loop);
    if (reason.empty()) continue;
    found.push_back(message("the loop '", loop.name, "' runs ",
                            form == LoopForm::one_row ? "on one thread" : "step by step", ", because ", reason));
  }
  return found;
}

}  // namespace gyre
