#include <sys/resource.h>

#include <csignal>

#include "train/report/comparison.hpp"
#include "train/run_folder/checkpoint.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

namespace fs = std::filesystem;

class Runs : public Workspace {
 protected:
  /// Trains until `step` is done, and saves.
  TrainResult train_until(std::int64_t step, const std::string& config, const std::string& out,
                          const Overrides& overrides = {}) const {
    bool reached = false;
    return train(config, out, overrides, ExistingRun::resume,
                 {.on_step = [&](const StepRecord& record) { reached = record.step >= step; },
                  .should_stop = [&] { return reached; }});
  }

  Json evaluate(const EvalJob& job) const { return Json::parse(run_eval_job(job, registry_with_readers(), {})); }
};

Overrides operator+(Overrides first, const Overrides& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Weights without_best(Weights checkpoint) {
  std::erase_if(checkpoint, [](const auto& entry) { return entry.first.starts_with("best/"); });
  return checkpoint;
}

TEST_F(Runs, LearnsAndWritesARunThatEvaluatesAlone) {
  const TrainResult result = train("text.json", "run", {"data.test=text.txt"});
  ASSERT_EQ(result.history.size(), 4);
  EXPECT_LT(result.valid.at("loss"), 0.9 * result.history.front().valid.at("loss"));
  EXPECT_NEAR(result.valid.at("perplexity"), std::exp(result.valid.at("loss")), 1e-4);
  EXPECT_EQ(read_history(path("run/metrics.jsonl")).back().test, result.test);

  fs::rename(path("run/model.safetensors"), path("alone.safetensors"));
  const std::string model = path("alone.safetensors");
  const Json valid = evaluate({.model = model, .data_dir = path(".")});
  EXPECT_NEAR(valid.at("loss").as_number(), result.valid.at("loss"), 1e-6);
  EXPECT_EQ(valid.at("count").as_number(), result.valid.at("count"));
  const Json test = evaluate({.model = model, .split = "test", .data_dir = path(".")});
  EXPECT_NEAR(test.at("accuracy").as_number(), result.test.at("accuracy"), 1e-6);
  EXPECT_NEAR(evaluate({.model = model, .file = path("text.txt")}).at("loss").as_number(), result.test.at("loss"),
              1e-6);

  train("run/config.json", "again");
  EXPECT_EQ(history_of("again"), history_of("run"));
}

TEST_F(Runs, StateIsCarriedThroughAnEpochAndResetAfterIt) {
  // At a rate of 0, it does not matter where the streams are cut.
  const Overrides still{"train.optimizer.learning_rate=0", "model.dropout.rate=0", "train.epochs=2"};
  const TrainResult longer = train("text.json", "longer", still + Overrides{"data.steps=30"});
  for (const EvaluationRecord& record : train("text.json", "chunks", still).history) {
    EXPECT_NEAR(record.train.at("loss"), longer.history[0].train.at("loss"), 1e-6);
    EXPECT_NEAR(record.valid.at("loss"), longer.history[0].valid.at("loss"), 1e-6);
  }
}

TEST_F(Runs, ValidationNeverChangesTraining) {
  for (const char* config : {"text.json", "rows.json"}) {
    train(config, "seldom", {"train.validate_every=3"}, ExistingRun::overwrite);
    train(config, "often", {"train.validate_unit=step", "train.validate_every=2"}, ExistingRun::overwrite);
    EXPECT_EQ(read_history(path("seldom/metrics.jsonl")).size(), 1);
    EXPECT_GT(read_history(path("often/metrics.jsonl")).size(), 6);
    EXPECT_TRUE(same_weights(without_best(checkpoint_of("often")), without_best(checkpoint_of("seldom"))));
  }
}

TEST_F(Runs, AccumulationEqualsALargerBatchWithSeveralWeightedOutputs) {
  std::string lines;
  for (int i = 0; i < 14; ++i) {
    const Json amount = i % 4 == 1 ? Json() : Json(std::vector{0.1 * i + 0.05});
    const std::vector<std::vector<double>> input(1 + i % 3, {0.3 * i - 2.05});
    lines += Json{{"input", input}, {"kind", i % 3 == 0 ? "rare" : "usual"}, {"amount", amount}}.dump() + '\n';
  }
  write("two.jsonl", lines);
  write("two.json", R"({
    "data": {"type": "jsonl", "train": "two.jsonl", "valid": "two.jsonl", "targets": ["kind", "amount"]},
    "model": [{"type": "lstm", "name": "rnn", "size": 3, "output": "last"},
              {"type": "dense", "name": "kind"}, {"type": "dense", "name": "amount", "inputs": ["rnn"]}],
    "loss": [{"type": "cross_entropy", "output": "kind", "target": "kind", "class_weights": [5, 1]},
             {"type": "mse", "output": "amount", "target": "amount", "weight": 0.3}],
    "train": {"optimizer": {"type": "sgd", "learning_rate": 0.3}, "best_metric": "amount.mae", "epochs": 3}})");
  const Scores whole = train("two.json", "whole", {"data.batch_size=9"}).valid;
  const Scores parts = train("two.json", "parts", {"data.batch_size=3", "train.accumulate=3"}).valid;
  EXPECT_TRUE(same_weights(checkpoint_of("parts"), checkpoint_of("whole"), 1e-6));
  for (const char* name : {"loss", "count", "kind.macro_f1", "amount.r2"})
    EXPECT_NEAR(parts.at(name), whole.at(name), 1e-5);
}

TEST_F(Runs, ResumingRestoresEveryKindOfState) {
  const Overrides all{"train.accumulate=2",
                      "train.average=uniform",
                      "train.warm_up_steps=4",
                      "train.validate_unit=step",
                      "train.validate_every=2",
                      "train.early_stopping.patience=20",
                      R"(train.schedule={"type":"plateau","patience":1,"threshold":0.3,"restore_best":true})"};
  for (const std::string config : {"text.json", "rows.json"}) {
    const std::int64_t steps = train(config, config + ".whole", all).history.back().step;
    for (std::int64_t step = 1; step < steps; step += 3) {
      EXPECT_EQ(train_until(step, config, config + ".parts", all).reason, StopReason::requested);
      EXPECT_EQ(parse_checkpoint(read(config + ".parts/checkpoint.safetensors"), config).state.step, step);
    }
    train(config, config + ".parts", all, ExistingRun::resume);
    EXPECT_TRUE(same_weights(checkpoint_of(config + ".parts"), checkpoint_of(config + ".whole")));
    EXPECT_TRUE(same_weights(model_of(config + ".parts"), model_of(config + ".whole")));
    EXPECT_EQ(history_of(config + ".parts"), history_of(config + ".whole"));
  }
}

TEST_F(Runs, AnEditedConfigIsAppliedOrRefused) {
  train("rows.json", "run");
  const std::string checkpoint = read("run/checkpoint.safetensors");
  const std::vector<std::pair<std::string, std::string>> refused{
      {"model.rnn.size=5", "model[0].size changed from 4 to 5"},
      {"loss=mae", "loss"},
      {"seed=2", "seed"},
      {"data.batch_size=4", "data.batch_size"},
      {"data.shuffle=false", "data.shuffle"},
      {"train.optimizer=adam", "train.optimizer.type"},
      {"train.optimizer.momentum=0", "train.optimizer.momentum"},
      {"train.best_metric=mae", "train.best_metric"},
      {"train.epochs=2", "reached epoch 3"}};
  for (const auto& edit : refused) {
    expect_error([&] { train("rows.json", "run", {edit.first}, ExistingRun::resume); }, {"Cannot resume", edit.second});
  }
  EXPECT_EQ(read("run/checkpoint.safetensors"), checkpoint);

  std::string notes;
  const TrainResult longer = train("rows.json", "run", {"train.epochs=4", "train.optimizer.learning_rate=0.03"},
                                   ExistingRun::resume, {.on_note = [&](const std::string& note) { notes += note; }});
  ASSERT_EQ(longer.history.size(), 4);
  EXPECT_EQ(longer.history.back().learning_rate, 0.03);
  EXPECT_NE(notes.find("train.epochs changed from 3 to 4"), std::string::npos);

  std::string rows = read("rows.jsonl");
  write("rows.jsonl", rows.replace(rows.find("0.5]"), 3, "0.6"));
  expect_error([&] { train("rows.json", "run", {"train.epochs=5"}, ExistingRun::resume); }, {"the data"});
}

TEST_F(Runs, AFolderIsNeitherSharedNorOverwrittenUnasked) {
  const auto intrude = [&](const EvaluationRecord&) {
    expect_error([&] { train("rows.json", "run", {}, ExistingRun::overwrite); }, {"Another run is using"});
  };
  train("rows.json", "run", {}, ExistingRun::refuse, {.on_evaluation = intrude});
  const Weights model = model_of("run");
  expect_error([&] { train("rows.json", "run"); }, {"--resume", "--overwrite"});
  expect_error([&] { train("rows.json", "run", {"data.train=absent"}, ExistingRun::overwrite); }, {"absent"});
  write("run/checkpoint.safetensors", read("run/checkpoint.safetensors").substr(0, 500));
  expect_error([&] { train("rows.json", "run", {}, ExistingRun::resume); }, {"checkpoint.safetensors"});
  fs::remove(path("run/checkpoint.safetensors"));
  expect_error([&] { train("rows.json", "run", {}, ExistingRun::resume); }, {"train.init"});
  EXPECT_TRUE(same_weights(model_of("run"), model));

  write("config.json", read("rows.json"));
  expect_error([&] { train("config.json", ".", {}, ExistingRun::overwrite); }, {"config.json that is not a run's"});
  EXPECT_EQ(read("config.json"), read("rows.json"));
}

TEST_F(Runs, AFullDiskLeavesTheLastCheckpointWhole) {
  train("text.json", "whole");
  train_until(20, "text.json", "run");
  const std::string checkpoint = read("run/checkpoint.safetensors");

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const auto fill_disk = [&](const StepRecord&) {
    const rlimit small{checkpoint.size() / 2, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  };
  expect_error([&] { train("text.json", "run", {}, ExistingRun::resume, {.on_step = fill_disk}); },
               {"checkpoint.safetensors"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(read("run/checkpoint.safetensors"), checkpoint);
  train("text.json", "run", {}, ExistingRun::resume);
  EXPECT_TRUE(same_weights(model_of("run"), model_of("whole")));
  EXPECT_EQ(history_of("run"), history_of("whole"));
}

TEST_F(Runs, AStepThatIsNotFiniteChangesNothing) {
  const std::string good = R"({"input": [[0.5, 1.5], [0.1, -1.0]], "target": [[0.5], [0.25]]})"
                           "\n";
  write("good.jsonl", good + good);
  write("mixed.jsonl", good + R"({"input": [[0.5, 1.5], [2.5, 9.0]], "target": [[3e38], [-3e38]]})" + "\n" + good);
  const Overrides common{"data.split=null", "data.batch_size=1", "data.shuffle=false", "train.average=exponential",
                         R"(model=[{"type": "gru", "size": 3}, "batch_norm", "dense"])"};
  for (const char* optimizer : {"train.optimizer=sgd", "train.optimizer=adam"}) {
    train("rows.json", "good", common + Overrides{optimizer, "data.train=good.jsonl"}, ExistingRun::overwrite);
    const TrainResult mixed =
        train("rows.json", "mixed", common + Overrides{optimizer, "data.train=mixed.jsonl"}, ExistingRun::overwrite);
    EXPECT_EQ(mixed.history.back().skipped_steps, 3);
    EXPECT_TRUE(same_weights(checkpoint_of("mixed"), checkpoint_of("good")));
  }
}

TEST_F(Runs, LastingNanStopsWithTheLayerAndTheBatchAndKeepsTheBestModel) {
  const Overrides linear{R"(model=[{"type": "dense", "name": "first", "size": 3}, {"type": "dense", "name": "head"}])"};
  train("rows.json", "run", linear);
  const Weights best = model_of("run");
  const Overrides wild{"train.epochs=50", "train.optimizer.learning_rate=1e25"};
  expect_error([&] { train("rows.json", "run", linear + wild, ExistingRun::resume); },
               {"10 steps in a row", "batch 1 of epoch 6", "layer \"head\"", "kept"});
  EXPECT_TRUE(same_weights(model_of("run"), best));
  EXPECT_NE(read("run/report.html").find("Failed"), std::string::npos);
}

TEST_F(Runs, StopsEarlyOnAnyMetricAndKeepsTheBestWeights) {
  const TrainResult result =
      train("rows.json", "run", {"train.epochs=200", "train.best_metric=r2", "train.early_stopping.patience=2"});
  ASSERT_EQ(result.reason, StopReason::early_stopping);
  const EvaluationRecord& best = result.history[result.history.size() - 3];
  EXPECT_TRUE(best.best);
  for (const EvaluationRecord& record : result.history) EXPECT_LE(record.valid.at("r2"), best.valid.at("r2"));
  EXPECT_NEAR(evaluate({.model = path("run")}).at("r2").as_number(), best.valid.at("r2"), 1e-6);

  const Overrides picky{"train.epochs=9", "train.early_stopping.patience=2", "train.early_stopping.min_improvement=9"};
  EXPECT_EQ(train("rows.json", "picky", picky).history.size(), 3);
}

TEST_F(Runs, APlateauCanReturnToTheBestWeights) {
  // The rate is too high, so each epoch is worse than the first evaluation.
  const Overrides diverging{R"(model=["dense"])", "train.optimizer.learning_rate=3",
                            R"(train.schedule={"type":"plateau","patience":1,"restore_best":true})"};
  ASSERT_FALSE(train("rows.json", "run", diverging).history.back().best);
  for (const auto& [name, best] : model_of("run")) EXPECT_TRUE(close(checkpoint_of("run").at(name), best, 0));
}

TEST_F(Runs, ATimeBudgetEndsTheRunWithAModelAndCanBeRaised) {
  EXPECT_EQ(train("rows.json", "run", {"train.time_budget_seconds=1e-9"}).reason, StopReason::time_budget);
  EXPECT_FALSE(model_of("run").empty());
  train("rows.json", "run", {}, ExistingRun::resume);
  double left = 0;
  train("rows.json", "whole", {"train.time_budget_seconds=1e6"}, ExistingRun::refuse,
        {.on_step = [&](const StepRecord& step) { left = step.seconds_left.value_or(0); }});
  EXPECT_TRUE(left > 0 && left < 1e6) << left;
  EXPECT_TRUE(same_weights(without_best(checkpoint_of("run")), without_best(checkpoint_of("whole"))));
}

TEST_F(Runs, InitialWeightsAreImportedOrAllTheirFaultsListed) {
  train("rows.json", "source");
  Weights weights = model_of("source");
  for (const char* init : {"train.init=source", "train.init=source/model.safetensors"}) {
    train("rows.json", "imported", {init, "train.epochs=0", "seed=7"}, ExistingRun::overwrite);
    EXPECT_TRUE(same_weights(model_of("imported"), weights));
  }
  weights["other.bias"] = weights.extract("head.bias").mapped();
  weights["head.weight"] = Tensor::zeros(float32, {4, 1});
  write_safetensors(path("bad.safetensors"), {weights, {}});
  expect_error([&] { train("rows.json", "bad", {"train.init=bad.safetensors"}); },
               {"train.init", "missing: head.bias", "unused: other.bias", "misshapen: head.weight is [4, 1]"});
}

TEST_F(Runs, FaultsInTheConfigStopTheRunBeforeTheDataLoads) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"train.optimizer.lr=0.1", {"train.optimizer.lr", "learning_rate"}},
      {"train.optimizer=adamm", {"train.optimizer", "adam"}},
      {"train.optimizer.beta1=0.9", {"train.optimizer.beta1"}},
      {R"(train.optimizer={"type":"sgd","nesterov":true})", {"nesterov", "momentum"}},
      {"train.epoch=3", {"train.epoch", "epochs"}},
      {"epochs=3", {"epochs", "train"}},
      {"train.clip_norm=-1", {"train.clip_norm"}},
      {"train.metrics=acuracy", {"train.metrics", "\"accuracy\""}},
      {"train.early_stopping.min_improvement=0.1", {"patience"}},
      {R"(train.groups=[{"parameters":"rnn","frozen":true,"l2":1}])", {"train.groups[0].frozen"}},
      {"model.rnn.size=big", {"size"}}};
  for (const auto& fault : cases) {
    expect_error([&] { train("rows.json", "run", {"data.train=absent", fault.first}); }, fault.second);
  }
  EXPECT_FALSE(fs::exists(path("run")));
}

TEST_F(Runs, SettingsThatDoNotSuitTheModelOrTheDataAreRefused) {
  const std::vector<std::pair<Overrides, std::vector<std::string>>> cases{
      {{"train.best_metric=accuracy"}, {"train.best_metric", "rmse"}},
      {{R"(train.groups=[{"parameters":"rn"}])"}, {"train.groups[0]", "rnn.weight_ih_l0"}},
      {{R"(train.groups=[{"parameters":"*","frozen":true}])"}, {"nothing to train"}},
      {{"data.split=null", "train.schedule=plateau"}, {"plateau", "validation set"}},
      {{"data.split=null", "train.early_stopping.patience=1"}, {"early_stopping", "validation set"}}};
  for (const auto& fault : cases) expect_error([&] { train("rows.json", "run", fault.first); }, fault.second);
  EXPECT_FALSE(fs::exists(path("run")));
}

TEST_F(Runs, CheckCountsTheParametersOfEachLayer) {
  const std::string text = run_check_job({path("rows.json"), {R"(train.groups=[{"parameters":"head","frozen":true}])"}},
                                         registry_with_readers(), {});
  // A GRU has 3 * 4 * (2 + 4 + 2) parameters, and the head 4 + 1.
  EXPECT_TRUE(text.ends_with("96      5\n")) << text;
}

TEST_F(Runs, TheShippedConfigsAndTheManualsExampleAreValid) {
  for (const fs::directory_entry& file : fs::directory_iterator(GYRE_ROOT "/configs")) {
    EXPECT_NO_THROW(JobConfig::load({file.path().string()}, registry_with_readers())) << file.path();
  }
  const std::string manual = read_file(GYRE_ROOT "/docs/training.md");
  const std::size_t start = manual.find('\n', manual.find("```json"));
  const std::string section = manual.substr(start, manual.find("```", start) - start);
  EXPECT_TRUE(train("rows.json", "run", {"train=" + section}).valid.contains("mae"));
}

TEST_F(Runs, TheReportStandsAloneAndKeepsTextAsText) {
  train("text.json", "<i>run", {"data.unit=word", "data.steps=4"});
  const std::string page = read("<i>run/report.html");
  for (const char* part : {"perplexity", "learning rate", "gradient norm", "<td>lstm</td>", "&#60;b&#62;&#38;"}) {
    EXPECT_NE(page.find(part), std::string::npos) << part;
  }
  for (const char* part : {"<i>", "<eos>", "<script", "src=", "href=", "url(", "refresh", "nan"}) {
    EXPECT_EQ(page.find(part), std::string::npos) << part;
  }
}

TEST_F(Runs, RunsThatDifferOnlyInSeedAreComparedAsOne) {
  const auto write_run = [&](const std::string& name, int seed, int size, double loss) {
    fs::create_directory(path(name));
    write(name + "/config.json", Json{{"seed", seed}, {"size", size}}.dump());
    const auto line = [](int epoch, double value, bool best) {
      return Json{{"epoch", epoch},
                  {"step", epoch},
                  {"seconds", 1},
                  {"best", best},
                  {"skipped_steps", 0},
                  {"learning_rate", 1},
                  {"valid", Json{{"loss", value}}}}
          .dump();
    };
    write(name + "/metrics.jsonl", line(1, loss, true) + '\n' + line(2, 99, false) + "\n{\"epoch\": 3, \"st");
    return path(name);
  };
  const std::string text = compare_runs({write_run("a", 1, 8, 1), write_run("b", 1, 16, 7.5), write_run("c", 2, 8, 2),
                                         write_run("d", 3, 8, 6)})
                               .text;
  for (const char* part : {" 1, 2, 3 ", " 3 ± 2.6 ", " 7.5\n", "size changed from 8 to 16"}) {
    EXPECT_NE(text.find(part), std::string::npos) << text;
  }
  expect_error([&] { compare_runs({path("absent")}); }, {"absent", "metrics.jsonl"});
}

}  // namespace
}  // namespace gyre::testing
