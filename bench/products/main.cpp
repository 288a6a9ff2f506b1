// Prints the GFLOP/s of one matrix product on one thread: with the CPU back end's kernel and packed weights, and with
// OpenBLAS, which the reference back end calls. Run it with OPENBLAS_NUM_THREADS=1.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>

#include "gyre/core/ops.hpp"
#include "gyre/runtime/function.hpp"

int main() {
  using Clock = std::chrono::steady_clock;
  for (const gyre::Sizes& sizes : {gyre::Sizes{10, 200, 800}, {32, 512, 2048}, {3200, 512, 2048}}) {
    gyre::Graph graph;
    const gyre::Expr x = graph.input("x", gyre::float32, {sizes[0], sizes[1]});
    const gyre::Variable w = graph.variable("w", gyre::Tensor::full(gyre::float32, {sizes[2], sizes[1]}, 0.5));
    const gyre::Tensor input = gyre::Tensor::full(gyre::float32, {sizes[0], sizes[1]}, 0.25);
    const auto speed = [&](gyre::Device device) {
      const gyre::Function product = gyre::compile({x}, {linear(x, w)}, {.device = device, .threads = 1});
      Clock::duration fastest = Clock::duration::max();
      for (const Clock::time_point end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
        const Clock::time_point start = Clock::now();
        product(input);
        fastest = std::min(fastest, Clock::now() - start);
      }
      const auto operations = static_cast<double>(2 * sizes[0] * sizes[1] * sizes[2]);
      return std::round(operations / std::chrono::duration<double, std::nano>(fastest).count());
    };
    std::cout << R"({"rows": )" << sizes[0] << R"(, "inputs": )" << sizes[1] << R"(, "outputs": )" << sizes[2]
              << R"(, "gyre": )" << speed(gyre::Device::cpu()) << R"(, "openblas": )"
              << speed(gyre::Device::reference()) << "}\n";
  }
}
