// Each cell of docs/gallery.md, against the same cell in C++.

#include "gyre/check/check_layer.hpp"
#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"
#include "layers/gallery_cells.hpp"

namespace gyre::testing {
namespace {

/// One of the two forms of a cell on ragged rows, with its output and every gradient.
struct GalleryRun {
  GalleryRun(std::unique_ptr<Layer> made, const std::string& kinds, DType dtype) : layer(std::move(made)) {
    std::mt19937 random(1);
    const Expr lengths = bench.input(Tensor::of<int>({6, 0, 4}), {"batch"});
    std::vector<NeuralVariable> inputs;
    for (const char kind : kinds) {
      inputs.push_back(
          kind == 'v'
              ? bench.vector(random_tensor(random, dtype, {3, 2}))
              : bench.sequence(random_tensor(random, dtype, {6, 3, kind == 't' ? 1 : 5})).with_lengths(lengths));
    }
    layer->set_name("rnn");
    const Expr output = (*layer)(inputs).train();
    const Expr loss = sum(sin(output + 1)) + cast(total_penalty(bench.graph), dtype);
    std::map<std::string, Expr> by_name{{"x", inputs[0].train()}};
    for (const Parameter& parameter : layer->parameters()) {
      by_name[parameter.variable.name()] = parameter.variable.stored();
      weights[parameter.variable.name().substr(std::string("rnn.").size())] = parameter.variable.value();
    }
    std::vector<Expr> sources;
    for (const auto& [name, value] : by_name) sources.push_back(value);
    results = grad(loss, sources);
    results.push_back(output);
  }

  Bench bench;
  std::unique_ptr<Layer> layer;
  std::map<std::string, Tensor> weights;
  std::vector<Expr> results;
};

class Gallery : public ::testing::TestWithParam<std::size_t> {
 protected:
  const gallery::Entry& entry = gallery::entries[GetParam()];
  std::string block = blocks_of("docs/gallery.md", "json").at(GetParam());
  Json config = Json::parse(block);
};

TEST_P(Gallery, IsShortAndEqualsItsClass) {
  SCOPED_TRACE(entry.name);
  ASSERT_EQ(blocks_of("docs/gallery.md", "json").size(), gallery::entries.size());
  EXPECT_LE(std::ranges::count(block, '\n'), 15);
  config["size"] = 12;
  Json options{{"size", 12}};
  if (config.find("heads") != nullptr) options["heads"] = config.at("heads");

  const GalleryRun in_config(make_from<Layer>(config), entry.inputs, float32);
  const GalleryRun in_code(entry.make(Options(options)), entry.inputs, float64);
  in_code.layer->load(in_config.weights);
  const std::vector<Tensor> expected = in_code.bench.run(in_code.results);
  EXPECT_GT(std::ranges::max(expected.back().to_vector<double>()), 0);
  in_config.bench.expect(in_config.results, expected, 2e-4);
}

TEST_P(Gallery, GetsTheFastForm) {
  const GalleryRun run(make_from<Layer>(config), entry.inputs, float32);
  const std::string schedule = compile(run.bench.inputs, run.results).schedule();
  EXPECT_EQ(schedule.find("step by step"), std::string::npos) << entry.name << "\n" << schedule;
}

INSTANTIATE_TEST_SUITE_P(Cells, Gallery, ::testing::Range<std::size_t>(0, gallery::entries.size()));

TEST(GalleryStarts, AreThoseOfThePapers) {
  const std::vector<std::string> blocks = blocks_of("docs/gallery.md", "json");
  const GalleryRun mamba(layer_from(blocks[2]), "s", float64);
  const std::vector<double> a_log = mamba.weights.at("a_log").to_vector<double>();
  for (std::size_t i = 0; i < a_log.size(); ++i) ASSERT_NEAR(std::exp(a_log[i]), 1 + std::floor(i / 128.0), 1e-12);
  const auto [least, most] = std::ranges::minmax(mamba.weights.at("dt.bias").to_vector<double>());
  EXPECT_NEAR(std::log1p(std::exp(least)), 0.0011, 0.0001);
  EXPECT_NEAR(std::log1p(std::exp(most)), 0.09, 0.01);

  const GalleryRun lru(layer_from(blocks[4]), "s", float64);
  std::vector<double> radii = lru.weights.at("nu_log").to_vector<double>();
  for (std::size_t i = 0; i < radii.size(); ++i) {
    radii[i] = std::exp(-std::exp(radii[i]));
    EXPECT_NEAR(std::exp(2 * lru.weights.at("gamma_log").values<double>()[i]), 1 - radii[i] * radii[i], 1e-12);
  }
  EXPECT_NEAR(std::ranges::min(radii), 0.905, 0.005);
  EXPECT_NEAR(std::ranges::max(radii), 0.994, 0.005);
}

TEST(GalleryChecks, TheManualsClassPasses) {
  check_layer<::GatedDeltaNet>({{"size", 4}, {"heads", 2}, {"layers", 2}}, {.device = tested_device()});
}

}  // namespace
}  // namespace gyre::testing
