#include <array>

#include "core/random_loops.hpp"
#include "support/grids.hpp"

namespace gyre::testing {
namespace {

std::vector<Configuration> with_each_pass_off() {
  std::vector<Configuration> all = configurations();
  const std::pair<const char*, bool Passes::*> passes[] = {{"simplify", &Passes::simplify},
                                                           {"hoist", &Passes::hoist},
                                                           {"sink", &Passes::sink},
                                                           {"merge_products", &Passes::merge_products},
                                                           {"fuse", &Passes::fuse},
                                                           {"plan_memory", &Passes::plan_memory},
                                                           {"generate_code", &Passes::generate_code}};
  for (const auto& [name, pass] : passes) {
    all.push_back({std::string("without ") + name, {.device = tested_device(), .threads = 1}});
    all.back().options.passes.*pass = false;
  }
  return all;
}

TEST(RandomLoops, DerivativesMatchFiniteDifferencesOnEveryBackEnd) {
  for_each_seed(40, [](unsigned seed) {
    RandomLoops program(seed, float64);
    // The second derivative of a large program takes long to compile, so those stay on the reference back end.
    const bool is_small = loops_of(program.outputs()).size() <= 4;
    expect_derivatives(program.inputs(), program.outputs(), program.arguments(),
                       is_small ? configurations() : std::vector<Configuration>());
  });
}

TEST(RandomLoops, NoPassChangesAValue) {
  for_each_seed(40, [](unsigned seed) {
    RandomLoops program(seed, float32);
    const Exprs& inputs = program.inputs();
    // Each order gives the passes another graph.
    Exprs outputs = program.outputs();
    if (seed % 2 == 1 && loops_of(outputs).size() <= 3) {
      outputs = with_derivatives(inputs, outputs);
    } else if (seed % 4 != 0) {
      outputs = flatten(std::pair{outputs, grad(summary(outputs), Exprs(inputs.begin(), inputs.begin() + 5))});
    }
    expect_agreement(inputs, outputs, program.arguments(), 2e-3, with_each_pass_off());
  });
}

TEST(RandomLoops, EveryGridOfThreadsGivesTheReferencesValues) {
  for_each_seed(20, [](unsigned seed) {
    RandomLoops program(seed + 2000000, float32, std::array{5, 17, 70}[seed % 3]);
    const Exprs& inputs = program.inputs();
    const Exprs outputs = flatten(
        std::pair{program.outputs(), grad(summary(program.outputs()), Exprs(inputs.begin(), inputs.begin() + 5))});
    const Tensors arguments = program.arguments(seed % 3 != 2 && loops_of(program.outputs()).size() <= 2);
    for_each_grid([&](const Configuration& way) { expect_agreement(inputs, outputs, arguments, 2e-3, {way}); });
  });
}

TEST(RandomLoops, OneFunctionServesEverySize) {
  for_each_seed(40, [](unsigned seed) {
    RandomLoops program(seed + 1000000, float32, std::array{1, 5, 17, 70}[seed % 4]);
    const Exprs& inputs = program.inputs();
    const Exprs outputs = flatten(
        std::pair{program.outputs(), grad(summary(program.outputs()), Exprs(inputs.begin(), inputs.begin() + 5))});
    const Function reference = compile(inputs, outputs, {.device = Device::reference()});
    const Function tuned = compile(inputs, outputs, {.device = tested_device(), .threads = seed % 8 < 4 ? 2 : 3});
    const Variable draws = inputs[0].graph().random_state();
    for (int call = 0; call < 4; ++call) {
      const Tensors arguments = program.arguments(call == 2 && loops_of(program.outputs()).size() <= 2);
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
