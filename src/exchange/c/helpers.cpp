// The functions that generated code calls. Those on floats have no branches: unless told that floating-point operations
// never trap, a compiler will not vectorise a loop that does some of them only under a condition.
#include "exchange/c/helpers.hpp"

#include <ranges>

#include "core/messages/message.hpp"
#include "exchange/c/forms.hpp"
#include "exchange/c/int8.hpp"
#include "exchange/c/text.hpp"

namespace gyre::c {
namespace {

Helper saturating_cast(DType from, DType to) {
  const double end = to == int32 ? 0x1p31 : 0x1p63;
  const std::string name = message("$_to_", plain_word(type_name(to)), '_', plain_word(type_name(from)), '(');
  std::string text = message("static inline ", type_name(to), ' ', name, type_name(from), " a) {\n");
  if (is_floating(from)) text += "  if (a != a) return 0;\n";
  text += message("  if (a >= ", literal(from, end), ") return ", literal(to, end), ";\n");
  text += message("  if (a <= ", literal(from, -end), ") return ", literal(to, -end), ";\n");
  return {name, message(text, "  return (", type_name(to), ")a;\n}\n")};
}

Helper helper_of(const Form& form, DType dtype) {
  const std::string_view type = type_name(dtype);
  const std::string name = message("$_", form.op->name, '_', type, '(');
  const std::string parameters = form.op->arity == 1 ? message(type, " a") : message(type, " a, ", type, " b");
  return {name, message("static inline ", type, ' ', name, parameters, ") { return ", form.text(dtype), "; }\n")};
}

std::vector<Helper> fixed_helpers() {
  return {{"$_bits", R"(typedef union {
  float real;
  unsigned whole;
} $_bits;
typedef char $_bits_need_32[sizeof(unsigned) == 4 && sizeof(float) == 4 ? 1 : -1];
)"},
          {"$_not_a_number", R"(/* Volatile, so that it is stored even by a compiler that assumes there is no NaN. */
static const volatile union {
  unsigned whole;
  float real;
} $_not_a_number = {0x7FC00000u};
)"},
          {"$_infinity_",
           R"(/* Under -ffast-math a compiler assumes that there is no infinity, so the largest number stands in. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#define $_infinity_float 3.40282347e38f
#define $_infinity_double 1.7976931348623157e308
#else
#define $_infinity_float INFINITY
#define $_infinity_double ((double)INFINITY)
#endif
)"},
          {"$_no_vectors", R"(/* A Cortex-M without Helium, and a compiler that can be asked to unroll a loop. */
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && !defined(__ARM_FEATURE_MVE) && \
    ((defined(__GNUC__) && __GNUC__ >= 8) || (defined(__clang__) && __clang_major__ >= 14))
#define $_no_vectors
#endif
)"},
          {"$_select_float(", R"(static inline float $_select_float(int condition, float a, float b) {
  const unsigned mask = 0u - (unsigned)condition;
  $_bits x, y;
  x.real = a;
  y.real = b;
  x.whole = (x.whole & mask) | (y.whole & ~mask);
  return x.real;
}
)"},
          {"$_limit(", R"(/* Keeps x between -bound and bound, and leaves NaN as it is. */
static inline float $_limit(float x, float bound) {
  return $_select_float(fabsf(x) > bound, copysignf(bound, x), x);
}
)"},
          {"$_power_of_two(", R"(static inline float $_power_of_two(unsigned biased_exponent) {
  $_bits power;
  power.whole = biased_exponent << 23;
  return power.real;
}
)"},
          {"$_exponent(",
           R"(/* The whole number nearest to x / ln 2, plus 256. The large term rounds it into the low bits. */
static inline unsigned $_exponent(float x) {
  $_bits sum;
  sum.real = x * 1.44269504f + 12583168.0f;
  return sum.whole & 511u;
}
)"},
          {"$_rest(", R"(/* e^x / 2^(exponent - 256) - 1 */
static inline float $_rest(float x, unsigned exponent) {
  const float n = (float)((int)exponent - 256);
  const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const float r2 = r * r;
  return r + r2 * (0.5f + r * 0.166665405f + r2 * (0.0416663513f + r * 0.00836682785f + r2 * 0.00139412156f));
}
)"},
          {"$_exp(", R"(static inline float $_exp(float x) {
  const float y = $_limit(x, 110.0f);
  const unsigned n = $_exponent(y);
  /* In two factors, so that each fits where the result overflows or underflows. */
  const float half = $_power_of_two(n / 2 - 1);
  return (half + half * $_rest(y, n)) * $_power_of_two(n - n / 2 - 1);
}
)"},
          {"$_sigmoid(", R"(static inline float $_sigmoid(float x) {
  const float y = $_limit(-x, 87.0f);
  const unsigned n = $_exponent(y);
  const float scale = $_power_of_two(n - 129);
  /* Exactly 0 past the limit, since a product with x would show anything else. */
  return $_select_float(x < -87.0f, 0.0f, 1.0f) / (scale * $_rest(y, n) + (scale + 1.0f));
}
)"},
          {"$_tanh(", R"(static inline float $_tanh(float x) {
  const float y = 2.0f * $_limit(x, 10.0f);
  const unsigned n = $_exponent(y);
  const float scale = $_power_of_two(n - 129);
  const float part = scale * $_rest(y, n);
  return (part + (scale - 1.0f)) / (part + (scale + 1.0f));
}
)"}};
}

/// Each comes after those that it calls.
std::vector<Helper> all_helpers() {
  std::vector<Helper> helpers = fixed_helpers();
  for (const DType dtype : {float32, float64, int32, int64}) {
    const std::string_view type = type_name(dtype);
    const std::string suffix = plain_word(type);
    const auto add = [&](const char* function, const char* parameters, const std::string& result) {
      const std::string name = message("$_", function, '_', suffix, '(');
      helpers.push_back(
          {name, replaced(message("static inline T ", name, parameters, ") { return ", result, "; }\n"), 'T', type)});
    };
    const std::string select = message("$_select_", suffix);
    const char* is_nan = is_floating(dtype) ? " | (a != a)" : "";
    if (dtype != float32) add("select", "int condition, T a, T b", "condition ? a : b");
    add("maximum", "T a, T b", message(select, "((a > b)", is_nan, ", a, b)"));
    add("minimum", "T a, T b", message(select, "((a < b)", is_nan, ", a, b)"));
    add("sign", "T a", message(select, "(a > 0, 1, ", select, "(a < 0, -1, a))"));
    if (dtype != int32) helpers.push_back(saturating_cast(dtype, int32));
    if (is_floating(dtype)) {
      helpers.push_back(saturating_cast(dtype, int64));
      for (const Form& form : function_forms) {
        if (form.needs_helper(dtype)) helpers.push_back(helper_of(form, dtype));
      }
    } else {
      // Integers wrap around in Gyre, which in C only unsigned ones may do.
      add("add", "T a, T b", "(T)((unsigned T)a + (unsigned T)b)");
      add("subtract", "T a, T b", "(T)((unsigned T)a - (unsigned T)b)");
      add("multiply", "T a, T b", "(T)((unsigned T)a * (unsigned T)b)");
      add("negate", "T a", "(T)(0u - (unsigned T)a)");
      const std::string negated = message("$_negate_", suffix, "(a)");
      add("abs", "T a", message("a < 0 ? ", negated, " : a"));
      add("floor_divide", "T a, T b", message("b == -1 ? ", negated, " : a / b - (a % b != 0 && (a < 0) != (b < 0))"));
    }
  }
  for (const Helper& helper : int8_helpers()) helpers.push_back(helper);
  return helpers;
}

}  // namespace

std::string helpers_for(const std::string& code) {
  const std::vector<Helper> helpers = all_helpers();
  std::string definitions;
  for (const Helper& helper : std::views::reverse(helpers)) {
    if (code.find(helper.name) != std::string::npos || definitions.find(helper.name) != std::string::npos) {
      definitions.insert(0, helper.definition + '\n');
    }
  }
  return definitions;
}

}  // namespace gyre::c
