#include "gyre/check/check_layer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <numeric>

#include "check/trial.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/streaming/loop_carrier.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {
namespace {

constexpr double float64_tolerance = 1e-9;
constexpr double float32_tolerance = 2e-4;

class TemporaryFile {
 public:
  TemporaryFile() : path_((std::filesystem::temp_directory_path() / "gyre-check-XXXXXX").string()) {
    const int descriptor = mkstemp(path_.data());
    if (descriptor < 0) fail("cannot make the temporary file ", path_);
    close(descriptor);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::vector<Expr> values_of(const std::vector<Trial::Measure>& measures) {
  std::vector<Expr> values;
  values.reserve(measures.size());
  for (const Trial::Measure& measure : measures) values.push_back(measure.value);
  return values;
}

class Checker {
 public:
  Checker(const LayerFactory& make, const CheckOptions& check)
      : make_(make),
        check_(check),
        has_steps_(std::ranges::any_of(check.inputs, &CheckOptions::Input::per_step)),
        ragged_(check.ragged && has_steps_),
        sample_(check),
        trial_(make, check, {.with_lengths = ragged_}),
        measures_(trial_.training_measures()),
        training_(trial_.compiled(values_of(measures_))),
        trained_(trial_.run(training_, sample_)),
        tested_(trial_.run(trial_.compiled({trial_.output.test()}), sample_)[0]) {}

  /// Along one random direction for each tensor, which shows a fault in any of its elements.
  void gradients() const {
    if (!check_.finite_differences) return;
    constexpr double epsilon = 1e-6;
    const Function objective = trial_.compiled({trial_.objective()});
    std::mt19937_64 engine(check_.seed + 2);
    std::size_t measure = 0;
    const auto compare = [&](const Tensor& value, const std::function<double(const Tensor&)>& objective_at) {
      const Tensor direction = random_values(engine, value.shape());
      const double ahead = objective_at(moved(value, direction, epsilon));
      const double numerical = (ahead - objective_at(moved(value, direction, -epsilon))) / (2 * epsilon);
      const std::span<const double> gradient = trained_[++measure].values<double>();
      const double analytic =
          std::inner_product(gradient.begin(), gradient.end(), direction.values<double>().begin(), 0.0);
      if (std::abs(analytic - numerical) <= 1e-5 * std::max(1.0, std::abs(numerical))) return;
      fail(measures_[measure].name, " gives the derivative ", analytic, ", but finite differences give ", numerical);
    };

    for (std::size_t i = 0; i < check_.inputs.size(); ++i) {
      if (check_.inputs[i].classes > 0) continue;
      Sample changed = sample_;
      compare(Tensor(changed.values()[i]), [&](const Tensor& value) {
        changed.values()[i] = value;
        return trial_.run(objective, changed)[0].item<double>();
      });
    }
    for (const Variable& variable : trial_.trainable) {
      const Tensor original = variable.value();
      compare(original, [&](const Tensor& value) {
        variable.set(value);
        return trial_.run(objective, sample_)[0].item<double>();
      });
      variable.set(original);
    }
  }

  void padding() const {
    if (!ragged_) return;
    const Sample spoiled = sample_.spoiled(3);
    const std::vector<Tensor> actual = trial_.run(training_, spoiled);
    for (std::size_t i = 0; i < measures_.size(); ++i) {
      const Tensor expected = measures_[i].per_step ? part_of(trained_[i], 0, 0, actual[i].shape()[0]) : trained_[i];
      require_close(actual[i], expected, float64_tolerance, "with more padding, all NaN, " + measures_[i].name);
    }
  }

  void rows() const {
    const Trial alone(make_, check_, {});
    const Function function = alone.compiled({alone.output.test()});
    for (std::int64_t row = 0; row < std::ssize(sample_.lengths()); ++row) {
      const Tensor expected = part_of(tested_, trial_.per_step ? 1 : 0, row, row + 1);
      Tensor actual = alone.run(function, sample_.row(row))[0];
      if (trial_.per_step) actual = part_of(actual, 0, 0, expected.shape()[0]);
      require_close(actual, expected, float64_tolerance, message("on its own, the test output of row ", row));
    }
  }

  void chunks() const {
    if (!has_steps_ || !trial_.layer->causal()) return;
    const Trial carrying(make_, check_, {.with_lengths = ragged_, .carry_state = true});
    const StepFlow flow(carrying.signature, {{carrying.output.test(), carrying.per_step, carrying.output.lengths()}});
    if (const Node* obstacle = flow.obstacle()) {
      fail("it says that it is causal, but its op '", obstacle->op->name, "' relates steps in a way that a stream ",
           "cannot; hold earlier steps in the carry of a forward scan, or in `carried` state");
    }
    LoopCarrier carrier(*carrying.graph, flow, carrying.graph->get_updates("test"), LoopCarrier::Side::test);
    const Expr output = carrier.rewritten(carrying.output.test());
    const Function function =
        carrying.compiled({output}, {.updates = carrier.updates(), .device = Device::reference()});
    const Sizes ends{1, 3, sample_.steps()};
    std::int64_t begin = 0;
    for (const std::int64_t end : ends) {
      const Tensor actual = carrying.run(function, sample_.chunk(begin, end))[0];
      const std::string what = message("it says that it is causal, but the output of steps ", begin, " to ", end - 1);
      if (trial_.per_step) require_close(actual, part_of(tested_, 0, begin, end), float64_tolerance, what);
      if (!trial_.per_step && end == ends.back()) require_close(actual, tested_, float64_tolerance, what);
      begin = end;
    }
  }

  void back_ends() const {
    for (const bool with_lengths : {false, true}) {
      if (with_lengths && !ragged_) continue;
      const Trial single(make_, check_, {.dtype = float32, .with_lengths = with_lengths});
      std::vector<Trial::Measure> measures = single.training_measures();
      measures.push_back({"the test output", single.output.test()});
      // Equal steps would tie for a largest value, and rounding would then decide where the gradient goes.
      const Sample sample = with_lengths ? sample_.spoiled(1) : Sample({check_.inputs, false, check_.seed});
      const std::vector<Tensor> expected = single.run(single.compiled(values_of(measures)), sample);
      const std::vector<Tensor> actual =
          single.run(single.compiled(values_of(measures), {.device = check_.device}), sample);
      for (std::size_t i = 0; i < measures.size(); ++i) {
        require_close(actual[i], expected[i], float32_tolerance,
                      message("on the ", check_.device.kind == Device::Kind::cuda ? "CUDA" : "CPU", " back end, ",
                              measures[i].name));
      }
    }
  }

  void saving() const {
    const Trial single(make_, check_,
                       {.dtype = float32, .with_lengths = ragged_, .carry_state = trial_.layer->causal()});
    SavedModel model{.graph = single.graph, .config = Json::object(), .signature = single.signature};
    model.outputs.push_back({"output", single.output.test(), single.per_step, single.output.lengths(), {}});
    model.state = single.graph->get_updates("test");
    for (const Parameter& parameter : single.layer->parameters()) model.weights.push_back(parameter.variable);
    const TemporaryFile file;
    save_model(file.path(), model);

    const SavedModel loaded = load_model(file.path());
    std::vector<Expr> inputs;
    for (const Field& field : single.signature.inputs) inputs.push_back(placeholder_named(loaded.inputs, field.name));
    if (ragged_) inputs.push_back(placeholder_named(loaded.inputs, "lengths"));
    const Function function = compile(inputs, {loaded.outputs[0].value}, {.device = Device::reference()});
    require_close(single.run(function, sample_)[0], tested_, float32_tolerance, "the loaded model's output");
  }

 private:
  const LayerFactory& make_;
  const CheckOptions& check_;
  bool has_steps_;
  bool ragged_;
  Sample sample_;
  Trial trial_;
  std::vector<Trial::Measure> measures_;
  Function training_;
  std::vector<Tensor> trained_;
  Tensor tested_;
};

struct CheckStage {
  const char* name;
  /// Null for the first run, which is the checker's constructor.
  void (Checker::*run)() const;
};

bool holds_on_full_rows(const LayerFactory& make, CheckOptions check, const CheckStage& stage) {
  check.ragged = false;
  try {
    const Checker checker(make, check);
    if (stage.run != nullptr) (checker.*stage.run)();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The end of the message about a stage that failed.
std::string likely_cause(const LayerFactory& make, const CheckOptions& check, const CheckStage& stage) {
  const bool is_padded = check.ragged && std::ranges::any_of(check.inputs, &CheckOptions::Input::per_step);
  if (is_padded && holds_on_full_rows(make, check, stage)) {
    return ". This holds when all rows are full, so padding is the cause. Use clear_padding or real_steps before "
           "anything that sums over steps or rows, and keep padding and empty rows, which are zero, out of a division, "
           "a root or a logarithm";
  }
  return stage.run == &Checker::gradients ? ". For a surrogate gradient, set CheckOptions::finite_differences to false"
                                          : "";
}

}  // namespace

void check_layer(const LayerFactory& make, const CheckOptions& check) {
  CheckStage stage{"first run", nullptr};
  try {
    const Checker checker(make, check);
    const std::initializer_list<CheckStage> stages{
        {"gradients", &Checker::gradients}, {"padding", &Checker::padding},     {"rows", &Checker::rows},
        {"chunks", &Checker::chunks},       {"back ends", &Checker::back_ends}, {"save and load", &Checker::saving}};
    for (const CheckStage& next : stages) {
      stage = next;
      (checker.*stage.run)();
    }
  } catch (const Error& error) {
    fail("check_layer: ", stage.name, ": ", error.what(), likely_cause(make, check, stage));
  }
}

}  // namespace gyre
