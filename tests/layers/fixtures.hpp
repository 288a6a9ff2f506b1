#pragma once

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "gyre/layers/layers.hpp"
#include "io/files.hpp"
#include "support/backends.hpp"

namespace gyre::testing {

inline constexpr double missing = std::numeric_limits<double>::quiet_NaN();

inline const Registry& builtin_registry() {
  static const Registry registry;
  return registry;
}

/// Set by ctest.
inline std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw Error(std::string(name) + " is not set; run the tests with ctest");
  return value;
}

inline std::string source_file(const std::string& path) {
  return read_file(from_environment("GYRE_SOURCE_DIR") + "/" + path);
}

/// The code blocks of a page of the manual.
inline std::vector<std::string> blocks_of(const std::string& page, const std::string& language) {
  const std::string all = source_file(page);
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (std::size_t start = all.find(fence); start != std::string::npos; start = all.find(fence, start)) {
    start += fence.size();
    blocks.push_back(all.substr(start, all.find("```", start) - start));
  }
  return blocks;
}

/// From an object with a "type".
template <class Kind>
std::unique_ptr<Kind> make_from(Json config, const Registry& registry = builtin_registry()) {
  const std::string type = config.at("type").as_string();
  config.erase("type");
  return registry.make<Kind>(type, Options(config));
}

inline std::unique_ptr<Layer> layer_from(const std::string& config) { return make_from<Layer>(Json::parse(config)); }

inline Tensor doubles(const Sizes& shape, const std::vector<double>& values) { return Tensor::of(shape, values); }

/// A tensor of a fixture.
inline Tensor stored(const Json& json, DType dtype) {
  return doubles(json.at("shape").as<Sizes>(), json.at("values").as<std::vector<double>>()).cast(dtype);
}

/// A graph with inputs whose values are known.
class Bench {
 public:
  Expr input(const Tensor& value, const std::vector<Axis>& leading) {
    std::vector<Axis> axes = leading;
    axes.insert(axes.end(), value.shape().begin() + std::ssize(leading), value.shape().end());
    arguments.push_back(value);
    return inputs.emplace_back(graph.input("input_" + std::to_string(inputs.size()), value.dtype(), axes));
  }
  NeuralVariable vector(const Tensor& value) { return NeuralVariable(input(value, {"batch"})); }
  NeuralVariable sequence(const Tensor& value, const std::vector<int>& lengths = {}) {
    const NeuralVariable x(input(value, {"steps", "batch"}));
    return lengths.empty() ? x : x.with_lengths(input(Tensor::of(lengths), {"batch"}));
  }

  std::vector<Tensor> run(const std::vector<Expr>& outputs, const Updates& updates = {}) const {
    return compile(inputs, outputs, {.updates = updates, .device = Device::reference()}).call(arguments);
  }
  Tensor value(const Expr& output) const { return run({output})[0]; }
  void expect(const std::vector<Expr>& outputs, const std::vector<Tensor>& expected, double tolerance = 1e-5) const {
    expect_values(inputs, outputs, arguments, expected, tolerance);
  }
  Tensor variable(const std::string& name) const { return graph.find_variable(name).value().value(); }

  Graph graph{1};
  std::vector<Expr> inputs;
  std::vector<Tensor> arguments;
};

inline std::vector<std::string> names_of(const std::vector<Parameter>& parameters) {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.variable.name());
  return names;
}

}  // namespace gyre::testing
