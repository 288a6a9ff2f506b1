// Solves Kepler's equation, E - e sin E = M, by Newton's iteration, and differentiates the solution by M twice. The
// number of steps depends on the data, and the body itself takes a gradient.
#include <cmath>
#include <iostream>

#include "gyre/gyre.hpp"

int main() {
  using gyre::Expr;
  gyre::Graph graph;
  const Expr mean_anomaly = graph.input("mean_anomaly", gyre::float64, {});
  const Expr eccentricity = graph.input("eccentricity", gyre::float64, {});

  const auto residual = [&](Expr angle) { return angle - eccentricity * sin(angle) - mean_anomaly; };
  const auto unsolved = [&](Expr angle) { return abs(residual(angle)) > 1e-14; };
  const auto improve = [&](Expr angle) { return angle - residual(angle) / grad(residual(angle), angle); };
  const Expr solution = gyre::while_loop(unsolved, improve, mean_anomaly, {.name = "newton", .max_steps = 50});
  const Expr slope = grad(solution, mean_anomaly);
  const auto solve =
      gyre::compile(std::tuple{mean_anomaly, eccentricity}, std::tuple{solution, slope, grad(slope, mean_anomaly)});

  bool agrees = true;
  for (const double e : {0.1, 0.5, 0.8}) {
    const auto [angle, first, second] = solve({1.0, e});
    // The implicit function theorem gives the derivatives in closed form.
    const double expected_first = 1 / (1 - e * std::cos(angle.item<double>()));
    const double expected_second = -e * std::sin(angle.item<double>()) * std::pow(expected_first, 3);
    std::cout << "e = " << e << ": E = " << angle.item<double>() << ", dE/dM = " << first.item<double>() << " (exactly "
              << expected_first << "), d2E/dM2 = " << second.item<double>() << " (exactly " << expected_second << ")\n";
    agrees = agrees && std::abs(first.item<double>() - expected_first) < 1e-9 &&
             std::abs(second.item<double>() - expected_second) < 1e-9;
  }
  return agrees ? 0 : 1;
}
