#include "core/checks.hpp"

#include <cstdlib>
#include <fstream>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"

namespace gyre::testing {
namespace {

/// Fixed numbers that differ from element to element and with `phase`.
Expr pattern(const Expr& like, double phase) {
  return reshape(sin(like.graph().iota(like.dtype(), element_count(like.shape())) * 0.7 + phase), like.shape());
}

Exprs floating(Exprs values) {
  std::erase_if(values, [](const Expr& x) { return !is_floating(x.dtype()); });
  return values;
}

Exprs directions(const Exprs& inputs, double phase) {
  Exprs result;
  for (const Expr& input : inputs) result.push_back(pattern(input, phase + static_cast<double>(result.size())));
  return result;
}

Expr along(const Exprs& gradients, const Exprs& direction) {
  Expr total = sum(gradients[0] * direction[0]);
  for (std::size_t i = 1; i < gradients.size(); ++i) total = total + sum(gradients[i] * direction[i]);
  return total;
}

Tensors call_afresh(const Function& function, Graph& graph, const Tensors& arguments) {
  graph.random_state().reset();
  return function.call(arguments);
}

unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : usual;
}

void collect_loops(const std::vector<Node*>& nodes, std::vector<const Loop*>& loops) {
  for (const Node* node : nodes) {
    if (node->op != &op::loop) continue;
    loops.push_back(&loop_of(*node));
    collect_loops(loop_of(*node).nodes, loops);
  }
}

}  // namespace

Expr summary(const Exprs& outputs) {
  Expr total;
  double phase = 0;
  for (const Expr& output : floating(outputs)) {
    const Expr term = sum(sin(output * 0.5 + pattern(output, ++phase)));
    total = total.defined() ? total + cast(term, total.dtype()) : term;
  }
  return total;
}

Exprs with_derivatives(const Exprs& inputs, const Exprs& outputs) {
  const Exprs xs = floating(inputs);
  if (xs.empty() || floating(outputs).empty()) return outputs;
  const Exprs first = grad(summary(outputs), xs);
  const Exprs second = grad(along(first, directions(xs, 0.3)), xs);
  return flatten(std::vector<Exprs>{outputs, first, second});
}

void expect_agreement(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments, double tolerance,
                      const std::vector<Configuration>& others) {
  Graph& graph = outputs[0].graph();
  const Tensors expected = call_afresh(compile(inputs, outputs, {.device = Device::reference()}), graph, arguments);
  for (const Configuration& other : others) {
    if (other.options.device == Device::reference()) continue;
    SCOPED_TRACE(other.name);
    const Function function = compile(inputs, outputs, other.options);
    // The second call finds the first one's values in its buffers.
    for (int call = 0; call < 2; ++call) {
      const Tensors actual = call_afresh(function, graph, arguments);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(actual[i].dtype(), expected[i].dtype()) << "output " << i;
        ASSERT_TRUE(close(actual[i], expected[i], tolerance)) << "output " << i << " of call " << call;
      }
    }
  }
}

void expect_derivatives(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments,
                        const std::vector<Configuration>& others) {
  const Exprs xs = floating(inputs);
  const Exprs direction = directions(xs, 2.1);
  const Exprs all = with_derivatives(inputs, outputs);
  const Exprs second(all.end() - std::ssize(xs), all.end());
  const Exprs first(all.end() - 2 * std::ssize(xs), all.end() - std::ssize(xs));
  const Exprs probes{summary(outputs), along(first, directions(xs, 0.3)), along(first, direction),
                     along(second, direction)};
  Graph& graph = outputs[0].graph();
  const CompileOptions reference{.device = Device::reference()};
  const Tensors exact = call_afresh(compile(inputs, probes, reference), graph, arguments);

  const Function values = compile(inputs, {probes[0], probes[1]}, reference);
  const auto moved = [&](double distance) {
    Exprs shifted = inputs;
    std::size_t next = 0;
    for (Expr& x : shifted) x = is_floating(x.dtype()) ? x + distance * direction[next++] : x;
    return call_afresh(values, graph, compile(inputs, shifted, reference).call(arguments));
  };
  constexpr double step = 1e-6;
  const Tensors ahead = moved(step);
  const Tensors behind = moved(-step);
  for (std::size_t order = 0; order < 2; ++order) {
    const double difference = (ahead[order].item<double>() - behind[order].item<double>()) / (2 * step);
    EXPECT_TRUE(std::isfinite(difference));
    EXPECT_TRUE(close(exact[2 + order], difference, 2e-6)) << "derivative of order " << order + 1;
  }
  expect_agreement(inputs, all, arguments, 1e-9, others);
}

void expect_call_error(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments,
                       const std::vector<std::string>& words) {
  for (const Configuration& configuration : configurations()) {
    SCOPED_TRACE(configuration.name + ": " + words[0]);
    const Function function = compile(inputs, outputs, configuration.options);
    expect_error([&] { function.call(arguments); }, words);
  }
}

void for_each_seed(unsigned count, void (*check)(unsigned)) {
  const unsigned first = setting("GYRE_FIRST_SEED", 0);
  for (unsigned seed = first; seed < first + setting("GYRE_SEEDS", count); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(check(seed));
  }
}

std::vector<std::string> source_lines(const std::string& path) {
  std::ifstream file(std::string(std::getenv("GYRE_SOURCE_DIR")) + "/" + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::vector<const Loop*> loops_of(const Exprs& results) {
  std::vector<const Loop*> loops;
  collect_loops(nodes_needed(results, root_scope(results[0].graph())), loops);
  return loops;
}

}  // namespace gyre::testing
