#include <iostream>

#include "core/checks.hpp"
#include "gyre/runtime/nested_function.hpp"

namespace {

void run_loops_page() {
#include "loops_page.inc"
}

TEST(Manual, TheLoopsPagePrintsItsComments) {
  std::string expected;
  for (const std::string& line : gyre::testing::source_lines("docs/loops.md")) {
    if (line.starts_with("show(")) expected += line.substr(line.rfind("// ") + 3) + '\n';
  }
  ASSERT_FALSE(expected.empty());
  ::testing::internal::CaptureStdout();
  EXPECT_NO_THROW(run_loops_page());
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), expected);
}

}  // namespace
