// Usage: gyre-bench-loops [STEPS]...
// For each length, prints a JSON line with the peak memory after a fold with no gradient, and one with the time of the
// scan h = tanh(w h + x) with its gradient. jax_scan.py prints the same for JAX.
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <iostream>
#include <limits>

#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/runtime/function.hpp"

namespace {

using gyre::Expr;

constexpr int repeats = 7;

long peak_kilobytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

/// The elements are computed from the index, so that no input grows with the length.
void measure_folds(const std::vector<std::int64_t>& lengths) {
  gyre::Graph graph;
  const Expr steps = graph.input("steps", gyre::int64, {});
  const Expr w = graph.input("w", gyre::float32, {});
  const auto body = [&](Expr h, gyre::LoopStep& step) { return tanh(w * h + sin(cast(step.index(), gyre::float32))); };
  const Expr last = gyre::scan(body, zeros_like(w), {.steps = gyre::Dim::of(steps)}).carry;
  const gyre::Function fold = gyre::compile({steps, w}, {last}, {.threads = 1});
  for (const std::int64_t length : lengths) {
    fold(length, 0.9F);
    std::cout << R"({"system": "gyre", "case": "fold", "steps": )" << length << R"(, "peak_kilobytes": )"
              << peak_kilobytes() << "}\n";
  }
}

void measure_scans(const std::vector<std::int64_t>& lengths) {
  gyre::Graph graph;
  const Expr xs = graph.input("xs", gyre::float32, {"steps"});
  const Expr w = graph.input("w", gyre::float32, {});
  const Expr loss = mean(gyre::scan([&](Expr h, Expr x) { return tanh(w * h + x); }, 0.0F, xs).outputs);
  const std::vector<Expr> gradients = grad(loss, {w, xs});
  const gyre::Function run = gyre::compile({w, xs}, {loss, gradients[0], gradients[1]}, {.threads = 1});
  for (const std::int64_t length : lengths) {
    gyre::Tensor input = gyre::Tensor::zeros(gyre::float32, {length});
    double position = 0;
    for (float& x : input.mutable_values<float>()) x = static_cast<float>(0.25 + std::sin(position++));
    const std::vector<gyre::Tensor> results = run(0.9F, input);
    double fastest = std::numeric_limits<double>::infinity();
    for (int i = 0; i < repeats; ++i) {
      const auto start = std::chrono::steady_clock::now();
      run(0.9F, input);
      fastest = std::min(fastest, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::cout << R"({"system": "gyre", "case": "scan", "steps": )" << length << R"(, "seconds": )" << fastest
              << R"(, "loss": )" << results[0].item<double>() << R"(, "dw": )" << results[1].item<double>() << "}\n";
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::int64_t> lengths;
  for (const std::string& text : std::vector<std::string>(argv + 1, argv + argc)) {
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, lengths.emplace_back()).ptr != end || lengths.back() < 1) {
      std::cerr << "usage: gyre-bench-loops [STEPS]..., each a whole number above 0\n";
      return 2;
    }
  }
  if (lengths.empty()) lengths = {10000, 100000, 1000000, 10000000};
  // The peak only rises, so the folds come first.
  measure_folds(lengths);
  measure_scans(lengths);
}
