#include <cstdlib>

#include "core/random_loops.hpp"

namespace gyre::testing {
namespace {

unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : usual;
}

std::vector<Configuration> with_each_pass_off() {
  std::vector<Configuration> all = configurations();
  const std::pair<const char*, bool Passes::*> passes[] = {
      {"simplify", &Passes::simplify}, {"hoist", &Passes::hoist},
      {"sink", &Passes::sink},         {"merge_products", &Passes::merge_products},
      {"fuse", &Passes::fuse},         {"plan_memory", &Passes::plan_memory}};
  for (const auto& [name, pass] : passes) {
    all.push_back({std::string("cpu without ") + name, {.threads = 1}});
    all.back().options.passes.*pass = false;
  }
  return all;
}

/// GYRE_FIRST_SEED and GYRE_SEEDS repeat one failure, or search further.
void for_each_seed(void (*check)(unsigned)) {
  const unsigned first = setting("GYRE_FIRST_SEED", 0);
  for (unsigned seed = first; seed < first + setting("GYRE_SEEDS", 40); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(check(seed));
  }
}

TEST(RandomLoops, DerivativesMatchFiniteDifferencesOnEveryBackEnd) {
  for_each_seed([](unsigned seed) {
    RandomLoops program(seed, float64);
    expect_derivatives(program.inputs(), program.outputs(), program.arguments());
  });
}

TEST(RandomLoops, NoPassChangesAValue) {
  for_each_seed([](unsigned seed) {
    RandomLoops program(seed, float32);
    const Exprs& inputs = program.inputs();
    // Each order gives the passes another graph.
    Exprs outputs = program.outputs();
    if (seed % 4 == 3) {
      outputs = with_derivatives(inputs, outputs);
    } else if (seed % 4 != 0) {
      outputs = flatten(std::pair{outputs, grad(summary(outputs), Exprs(inputs.begin(), inputs.begin() + 5))});
    }
    expect_agreement(inputs, outputs, program.arguments(), 2e-3, with_each_pass_off());
  });
}

TEST(RandomLoops, OneFunctionServesEverySize) {
  for_each_seed([](unsigned seed) {
    RandomLoops program(seed + 1000000, float32);
    const Exprs& inputs = program.inputs();
    const Exprs outputs = flatten(
        std::pair{program.outputs(), grad(summary(program.outputs()), Exprs(inputs.begin(), inputs.begin() + 5))});
    const Function reference = compile(inputs, outputs, {.backend = Backend::reference});
    const Function tuned = compile(inputs, outputs, {.threads = 3});
    const Variable draws = inputs[0].graph().random_state();
    for (int call = 0; call < 4; ++call) {
      const Tensors arguments = program.arguments();
      draws.reset();
      const Tensors expected = reference.call(arguments);
      draws.reset();
      const Tensors actual = tuned.call(arguments);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(close(actual[i], expected[i], 2e-3)) << "output " << i << " of call " << call;
      }
    }
  });
}

}  // namespace
}  // namespace gyre::testing
