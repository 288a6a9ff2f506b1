// Whole runs against PyTorch's, whose values make_pytorch_fixtures.py wrote.
#include "gyre/runtime/function.hpp"
#include "train/saved_network.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

class PyTorch : public Workspace {
 protected:
  void load(const std::string& name) {
    fixture_ = Json::parse(read_file(path_in(GYRE_ROOT "/tests/train/fixtures", name + ".json")));
    std::string lines;
    for (const Json& example : fixture_.at("examples").items()) lines += example.dump() + '\n';
    write("examples.jsonl", lines);
    write_safetensors(path("init.safetensors"), {weights(fixture_.at("weights")), {}});
  }

  Weights weights(const Json& values) const {
    Weights all;
    for (const std::string& name : values.keys()) {
      all[name] = Tensor::of(fixture_.at("shapes").at(name).as<Sizes>(), values.at(name).as<std::vector<float>>());
    }
    return all;
  }

  void write_config(Json section) const {
    Json data{
        {"type", "jsonl"}, {"train", "examples.jsonl"}, {"batch_size", fixture_.at("batch_size")}, {"shuffle", false}};
    if (section.find("validate_unit") != nullptr) data["valid"] = "examples.jsonl";
    section["init"] = "init.safetensors";
    write("case.json",
          Json{{"data", data}, {"model", fixture_.at("model")}, {"loss", "mse"}, {"train", section}}.dump());
  }

  void expect_cases() const {
    ASSERT_FALSE(fixture_.at("cases").items().empty());
    for (const Json& expected : fixture_.at("cases").items()) {
      SCOPED_TRACE(expected.at("train").dump());
      write_config(expected.at("train"));
      std::vector<double> losses;
      std::vector<double> rates;
      const auto on_step = [&](const StepRecord& step) {
        losses.push_back(step.loss);
        rates.push_back(step.learning_rate);
      };
      train("case.json", "run", {}, ExistingRun::overwrite, {.on_step = on_step});
      EXPECT_TRUE(close(Tensor::of(losses), Tensor::of(expected.at("losses").as<std::vector<double>>()), 1e-5));
      EXPECT_TRUE(close(Tensor::of(rates), Tensor::of(expected.at("rates").as<std::vector<double>>()), 1e-9));

      // With a validation set, the model file has the best weights and not the last.
      Weights last = model_of("run");
      if (expected.at("train").find("validate_unit") != nullptr) {
        for (auto& [name, tensor] : last) tensor = checkpoint_of("run").at(name);
      }
      EXPECT_TRUE(same_weights(last, weights(expected.at("weights")), 1e-5));
    }
  }

  void expect_imported_outputs() const {
    write_config({{"epochs", 0}});
    train("case.json", "imported", {"data.batch_size=100"}, ExistingRun::overwrite);
    const SavedModel model = load_model(path("imported"));
    const Options options({{"train", "examples.jsonl"}, {"batch_size", 100}});
    const Batch batch = registry_with_readers()
                            .make<Reader>("jsonl", options)
                            ->read(path("examples.jsonl"), Reader::Purpose::evaluate, {.fitted = &model.signature})
                            ->batch(0, 0);
    const std::vector<float> outputs = compile(expressions_of(model.inputs), {model.outputs[0].value}, {.threads = 1})
                                           .call(arguments_of(batch, model.inputs))[0]
                                           .to_vector<float>();
    const std::vector<Json>& rows = fixture_.at("outputs").items();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::size_t step = 0; step < rows[row].items().size(); ++step) {
        EXPECT_NEAR(outputs[step * rows.size() + row], rows[row].items()[step].items()[0].as_number(), 1e-5);
      }
    }
  }

 private:
  Json fixture_;
};

TEST_F(PyTorch, OptimizersSchedulesClippingGroupsAndAveragesAgreeForTwentySteps) {
  load("optimizers");
  expect_cases();
}

TEST_F(PyTorch, TwoBidirectionalLayersAgreeOnRaggedBatchesAndAfterTenAdamSteps) {
  for (const char* cell : {"lstm", "gru"}) {
    SCOPED_TRACE(cell);
    load(cell);
    expect_imported_outputs();
    expect_cases();
  }
}

}  // namespace
}  // namespace gyre::testing
