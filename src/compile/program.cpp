#include "compile/program.hpp"

#include <unordered_set>

#include "core/graph/gradient_rule_remover.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

void check_inputs(const Program& program) {
  std::unordered_set<Expr> given;
  for (const Expr& input : program.inputs) {
    if (!given.insert(input).second) fail("compile: the input '", input.node()->attributes.text, "' is listed twice");
    given.insert(input.node()->sizes.begin(), input.node()->sizes.end());
  }
  const std::vector<Node*> nodes = nodes_needed(program.results, root_scope(program.graph));
  for (const Op* kind : {&op::input, &op::symbol}) {
    for (const Node* node : nodes) {
      if (node->op != kind || given.contains(node->output())) continue;
      fail("compile: the outputs need the ", kind == &op::input ? "input '" : "size '", node->attributes.text,
           kind == &op::input ? "'; add it to the inputs" : "'; add an input that has it");
    }
  }
}

}  // namespace

Program extract_program(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs, const Updates& updates) {
  Program program;
  std::vector<Expr> results = outputs;
  for (const Update& update : merge_updates({}, updates)) {
    const Expr stored = update.variable.stored();
    const std::string what = message("compile: the update of '", update.variable.name(), "'");
    require_visible(stored.graph(), update.value, what);
    if (update.value.dtype() != stored.dtype()) fail(what, " is ", update.value, ", but it holds ", stored);
    results.push_back(require_shape(update.value, stored.shape(), what));
    program.updated.push_back(update.variable);
  }
  if (inputs.empty() && results.empty()) return program;

  Graph& source = (inputs.empty() ? results : inputs)[0].graph();
  const ReopenedScope root(source, root_scope(source));
  for (const Expr& input : inputs) {
    require_visible(source, input, "compile");
    if (!made_by(input, op::input))
      fail("compile: an input is a ", input.node()->op->name, "; make it with Graph::input");
  }
  for (const Expr& result : results) {
    require_visible(source, result, "compile");
    if (type_of(result).array) fail("compile: an output is an ", result, "; stack it first");
  }
  GradientRuleRemover extractor(program.graph);
  program.inputs = extractor.run(inputs, root_scope(source));
  program.results = extractor.run(results, root_scope(source));
  check_inputs(program);
  return program;
}

}  // namespace gyre
