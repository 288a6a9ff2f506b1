// With GYRE_TEST_AVX2=1, the kernels and generated code of all these tests stay below AVX-512.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdlib>

namespace gyre::testing {
namespace {

struct VectorTarget : ::testing::Environment {
  void SetUp() override {
    if (std::getenv("GYRE_TEST_AVX2") == nullptr) return;
    if ((hwy::SupportedTargets() & HWY_AVX3) == 0) GTEST_SKIP() << "without AVX-512, this would repeat the other run";
    hwy::DisableTargets(HWY_AVX2 - 1);
  }
};

[[maybe_unused]] const auto* const vector_target = ::testing::AddGlobalTestEnvironment(new VectorTarget);

}  // namespace
}  // namespace gyre::testing
