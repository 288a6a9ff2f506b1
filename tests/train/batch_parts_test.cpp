// A process computes only its own rows of a batch, and a very ragged batch in parts.
#include <sstream>

#include "core/signature/decision_details.hpp"
#include "data/row_source.hpp"
#include "gyre/gyre.hpp"
#include "train/class_counts.hpp"
#include "train/loop/training_step.hpp"
#include "train/process.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

/// Changes nothing, but fails if its input was padded to more than 20,000 steps in all.
struct LimitPadding final : Layer {
  Expr compute_tensor(const Expr& x) override {
    const Expr is_over = cast(x.graph().value_of(x.shape(0) * x.shape(1)) > 20'000, int32);
    return x + cast(check_index(is_over, 1, "too much padding"), x.dtype());
  }
};

/// Changes nothing, but its statistic keeps a batch whole.
struct CountCalls final : Layer {
  NeuralVariable compute(const NeuralVariable& x) override {
    const Variable calls = statistic("calls", {1}, init::constant(0));
    calls.assign(calls.read() + 1);
    return x;
  }
};

struct CentreRows final : Layer {
  Expr compute_tensor(const Expr& x) override { return x - mean(x, {1}, true); }
};

struct FlipRows final : Layer {
  Expr compute_tensor(const Expr& x) override { return x + flip(x, 1); }
};

class Parts : public Workspace {
 protected:
  Parts() {
    registry_.add<LimitPadding>("limit_padding");
    registry_.add<CountCalls>("count_calls");
    registry_.add<CentreRows>("centre_rows");
    registry_.add<FlipRows>("flip_rows");
  }

  /// `layers` are followed by a dense one.
  TrainResult train_long(const std::string& out, const std::string& layers, Overrides settings = {},
                         ExistingRun existing = ExistingRun::overwrite, const Callbacks& callbacks = {}) {
    settings.insert(settings.begin(),
                    {data_[0], "train.epochs=2", "model=[" + layers + R"(, {"type": "dense", "name": "head"}])"});
    const TrainJob job{
        .config = {path("rows.json"), settings}, .out = path(out), .existing = existing, .hardware = {.threads = 1}};
    return run_train_job(job, registry_, *cluster, callbacks).training;
  }

  std::unique_ptr<Cluster> cluster = std::make_unique<Cluster>();

 private:
  Registry registry_ = with_builtin_readers();
  Overrides data_ = with_one_long_row();
};

TEST_F(Parts, GiveTheWeightsAndLossOfTheWholeBatch) {
  const std::string gru = R"({"type": "gru", "size": 3, "bidirectional": true, "recurrent_dropout": 0.2},
                             {"type": "dropout", "rate": 0.3}, {"type": "penalty", "l2": 0.1})";
  const std::vector<std::pair<std::string, Overrides>> cases{
      {gru, {"train.clip_norm=0.1", "train.average=uniform"}},
      {gru, {"train.accumulate=2"}},
      {R"({"type": "conv1d", "size": 2, "kernel": 9, "padding": "same"}, "layer_norm")", {}}};
  for (const auto& [layers, settings] : cases) {
    const TrainResult parts = train_long("parts", R"("limit_padding", )" + layers, settings);
    const TrainResult whole = train_long("whole", R"({"type": "count_calls", "name": "c"}, )" + layers, settings);
    Weights expected = checkpoint_of("whole");
    std::erase_if(expected, [](const auto& entry) { return entry.first.ends_with("c.calls"); });
    EXPECT_TRUE(same_weights(checkpoint_of("parts"), expected, 1e-5)) << layers;
    for (const auto& [name, score] : whole.history.back().train)
      EXPECT_NEAR(parts.history.back().train.at(name), score, 1e-5) << name;
  }
}

TEST_F(Parts, ARunResumesWithTheSameBits) {
  const std::string layers = R"("limit_padding", {"type": "gru", "size": 3})";
  train_long("whole", layers);
  for (const std::int64_t stop : {1, 2, 3}) {
    std::int64_t steps = 0;
    train_long("resumed", layers, {}, ExistingRun::overwrite,
               {.on_step = [&](const StepRecord&) { ++steps; }, .should_stop = [&] { return steps == stop; }});
    train_long("resumed", layers, {}, ExistingRun::resume);
    EXPECT_TRUE(same_weights(checkpoint_of("resumed"), checkpoint_of("whole"))) << stop;
  }
}

TEST_F(Parts, AModelThatRelatesRowsTrainsOnWholeBatchesAndWarnsOnRanks) {
  for (const std::string layer : {"centre_rows", "flip_rows", "batch_norm"}) {
    const std::string layers = R"("limit_padding", {"name": "mixer", "type": ")" + layer + "\"}";
    cluster = std::make_unique<Cluster>();
    expect_error([&] { train_long("run", layers); }, {"too much padding"});

    cluster = std::make_unique<FirstOfTwo>();
    std::string warnings;
    train_long("run", layers, {"data.train=rows.jsonl", "data.valid=rows.jsonl"}, ExistingRun::overwrite,
               {.on_warning = [&](const std::string& text) { warnings += text; }});
    EXPECT_EQ(warnings.find("\"mixer\" relates the rows") != std::string::npos, layer != "batch_norm") << warnings;
  }
}

#ifdef GYRE_PROGRAM
TEST_F(Parts, PredictGivesWhatItGivesForEachRowAlone) {
  train_long("run", R"("limit_padding", {"type": "gru", "size": 3})");
  const auto predicted = [&](const std::string& file, const std::string& output) {
    const Words words{GYRE_PROGRAM, "predict", path("run"), path(file), "-o", path(output), "--threads", "1"};
    EXPECT_EQ(Process(words, path("log")).wait(), 0) << read_file(path("log"));
    return read_file(path(output));
  };
  const auto line_of = [](const std::string& text, int number) {
    std::istringstream lines(text);
    std::string line;
    for (int i = 0; i <= number; ++i) std::getline(lines, line);
    return line;
  };
  const auto numbers_in = [](const std::string& line) {
    const Json result = Json::parse(line);
    std::vector<float> numbers;
    for (const Json& step : result.at("output").items()) numbers.push_back(step.items()[0].as<float>());
    return Tensor::of(numbers);
  };
  const std::string all = predicted("long.jsonl", "all.jsonl");
  for (const int row : {19, 20, 21, 127}) {
    write("one.jsonl", line_of(read_file(path("long.jsonl")), row));
    EXPECT_TRUE(close(numbers_in(line_of(all, row)), numbers_in(predicted("one.jsonl", "one.json")))) << row;
  }
  EXPECT_NE(predicted("long.jsonl", "all.csv").find("\n20,2199,"), std::string::npos);
}
#endif

/// Ten million examples of one number, which it makes up. One in 200 has the second label, all in the last tenth.
struct CountedSplit final : Split, RowSource {
  static constexpr std::int64_t size = 100;

  std::int64_t examples() const override { return size * batches(); }
  std::int64_t batches() const override { return 100'000; }
  Batch batch(std::int64_t epoch, std::int64_t index) const override { return all_rows(epoch, index); }
  std::vector<std::int64_t> row_steps(std::int64_t /*epoch*/, std::int64_t /*index*/) const override {
    return std::vector<std::int64_t>(size);
  }
  Batch rows(std::int64_t /*epoch*/, std::int64_t index, const Rows& wanted) const override {
    std::vector<std::int32_t> labels;
    for (std::int64_t row = wanted.begin; row < wanted.end; ++row) labels.push_back(index >= 90'000 && row < 5 ? 1 : 0);
    rows_read += std::ssize(labels);
    return {{"input", Tensor::zeros(float32, {std::ssize(labels), 1})}, {"target", Tensor::of(labels)}};
  }
  Steps steps() const override { return {}; }
  std::uint32_t checksum() const override { return 0; }

  mutable std::int64_t rows_read = 0;
};

Dataset dataset_of(const std::shared_ptr<CountedSplit>& split) {
  Dataset data;
  data.signature.inputs = {{.name = "input", .steps = "", .shape = {1}}};
  data.signature.targets = {{.name = "target", .steps = "", .labels = {"a", "b"}}};
  data.train = split;
  return data;
}

TEST(LargeSplit, ItsClassesAreCountedInASampleFromAllOver) {
  const auto split = std::make_shared<CountedSplit>();
  Dataset data = dataset_of(split);
  add_class_counts(data, Json::parse(R"({"loss": {"type": "cross_entropy", "class_weights": "balanced"}})"));
  const std::vector<double> counts = ClassCountDetails::read(data.signature).targets.at("target");
  EXPECT_NEAR(counts[0] / counts[1], 199, 4);
  EXPECT_LT(split->rows_read, split->examples() / 40);
}

TEST(LargeSplit, ARankReadsOnlyItsOwnRows) {
  const auto split = std::make_shared<CountedSplit>();
  const Dataset data = dataset_of(split);
  const Options config(Json::parse(R"({"model": ["dense"], "loss": "cross_entropy"})"));
  const NetworkConfig layers(config, registry_with_readers());
  Graph graph;
  const Network network = layers.build(graph, data.signature);
  const TrainOptions settings;
  FirstOfTwo cluster;
  TrainingStep step(network, data.signature, settings, cluster, {.hardware = {.threads = 1}});
  const std::vector batches{share_of_batch(*split, data.signature, 0, 0, step.share_options())};
  EXPECT_EQ(step.run(batches, 0, {0.1}, [] { return nullptr; }).targets, 50);
  EXPECT_EQ(split->rows_read, 50);
}

}  // namespace
}  // namespace gyre::testing
