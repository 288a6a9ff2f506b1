#pragma once

// Include this before any of Highway's headers. The kernels keep vectors in arrays, which the targets with vectors of
// unknown size cannot do; those processors use their fixed-size instructions. SSSE3 alone is too rare to compile for.
// The thread sanitizer does not see accesses wider than SSE4's.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_IS_TSAN * (HWY_SSE4 - 1))

#include <hwy/base.h>
