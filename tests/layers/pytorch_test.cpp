#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

const Json& pytorch_values() {
  static const Json values = Json::parse(source_file("tests/layers/pytorch_values.json"));
  return values;
}

void expect_like_pytorch(const Json& item, DType dtype, double tolerance) {
  Bench bench;
  const Json* lengths = item.find("lengths");
  const bool labels = item.find("labels") != nullptr;
  std::vector<NeuralVariable> inputs;
  for (const Json& input : item.at("inputs").items()) {
    const Tensor value = stored(input, labels ? int32 : dtype);
    inputs.push_back(value.rank() != 3 && !labels ? bench.vector(value)
                     : lengths == nullptr         ? bench.sequence(value)
                                                  : bench.sequence(value, lengths->as<std::vector<int>>()));
  }
  const std::unique_ptr<Layer> layer = make_from<Layer>(item.at("layer"));
  layer->set_dtype(dtype);
  const NeuralVariable output = clear_padding((*layer)(inputs));

  const Json& weights = item.at("weights");
  std::map<std::string, Tensor> named;
  for (const std::string& name : weights.keys()) named[name] = stored(weights.at(name), dtype);
  ASSERT_EQ(layer->parameters().size(), named.size());
  if (!named.empty()) layer->load(named);
  bench.expect({output.train()}, {stored(item.at("output"), dtype)}, tolerance);

  const Json* statistics = item.find("statistics");
  if (statistics == nullptr) return;
  bench.run({}, bench.graph.get_updates());
  for (const std::string& name : statistics->keys()) {
    EXPECT_TRUE(close(bench.variable("layer." + name), stored(statistics->at(name), dtype), tolerance)) << name;
  }
  bench.expect({output.test()}, {stored(item.at("test_output"), dtype)}, tolerance);
}

TEST(PyTorch, LayersTakeItsWeightsAndGiveItsOutputs) {
  ASSERT_GT(pytorch_values().at("layers").items().size(), 50U);
  for (const Json& item : pytorch_values().at("layers").items()) {
    SCOPED_TRACE(item.at("layer").dump());
    EXPECT_NO_THROW(expect_like_pytorch(item, float64, 2e-7));
    EXPECT_NO_THROW(expect_like_pytorch(item, float32, 1e-4));
  }
}

TEST(PyTorch, EveryLossGivesItsValueAndGradient) {
  std::vector<std::string> tested{"ctc"};  // On whole sequences, in ctc_test.cpp.
  for (const Json& item : pytorch_values().at("losses").items()) {
    SCOPED_TRACE(item.at("loss").dump());
    tested.push_back(item.at("loss").at("type").as_string());
    for (const DType dtype : {float32, float64}) {
      Bench bench;
      const NeuralVariable output = bench.vector(stored(item.at("output"), dtype));
      const Expr target =
          bench.input(stored(item.at("target"), item.at("labels").as_bool() ? int32 : dtype), {"batch"});
      const Expr loss = (*make_from<Loss>(item.at("loss")))(output, target).mean().train();
      bench.expect({loss, grad(loss, output.train())},
                   {stored(item.at("value"), dtype), stored(item.at("gradient"), dtype)});
    }
  }
  for (const TypeFamily::Type& type : builtin_registry().family<Loss>().types) {
    EXPECT_NE(std::ranges::find(tested, type.name), tested.end()) << type.name;
  }
}

}  // namespace
}  // namespace gyre::testing
