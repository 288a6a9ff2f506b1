#include <algorithm>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "cli/predict/predict_sequences.hpp"
#include "cli/predict/predict_sound.hpp"
#include "cli/predict/predict_table.hpp"
#include "cli/predict/shown_values.hpp"
#include "core/messages/message.hpp"
#include "core/signature/decision_details.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/batch.hpp"
#include "data/batch_parts.hpp"
#include "data/table/seasons.hpp"
#include "data/table_split.hpp"
#include "gyre/model/model.hpp"
#include "io/files.hpp"
#include "model/file/float64_model.hpp"
#include "model/file/saved_model.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/jobs/forecast_job.hpp"
#include "train/jobs/reading_options.hpp"

namespace gyre {
namespace {

/// One output of a batch, as the keys that it adds to each example's line.
class OutputWriter {
 public:
  OutputWriter(const Model& model, const Model::Output& output, const Batch& results)
      : output_(output),
        tensor_(results.at(output.name)),
        values_(tensor_.to_vector<double>()),
        item_shape_(tensor_.shape().begin() + (output.per_step ? 2 : 1), tensor_.shape().end()) {
    for (const std::int64_t size : item_shape_) item_size_ *= size;
    if (const auto lengths = results.find(output.name + "_lengths"); lengths != results.end())
      lengths_ = lengths->second.to_vector<std::int64_t>();
    const Field* target = model.signature().find(output.target);
    if (target != nullptr && item_shape_.size() == 1 && target->is_label() &&
        (item_size_ == target->width() || (item_size_ == 1 && target->width() == 2))) {
      labels_ = &target->labels;
      decision_ = DecisionDetails::read(model.signature()).of(output.name);
    }
    unquoted_ = std::ranges::count(LabelDetails::read(model.signature()).unquoted, output.target) > 0;
  }

  /// Returns whether all the example's numbers are finite.
  bool add(std::int64_t row, Json& line) const {
    const std::int64_t rows = tensor_.shape()[output_.per_step ? 1 : 0];
    std::int64_t steps = output_.per_step ? tensor_.shape()[0] : 1;
    if (!lengths_.empty()) steps = std::min(steps, lengths_[row]);
    Json values = Json::array();
    Json labels = Json::array();
    bool finite = true;
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::span<const double> item = std::span(values_).subspan((step * rows + row) * item_size_, item_size_);
      const bool item_finite = std::ranges::all_of(item, [](double value) { return std::isfinite(value); });
      finite = finite && item_finite;
      values.push_back(nested_lists(item, item_shape_, tensor_.dtype()));
      if (labels_ != nullptr) labels.push_back(item_finite ? label(item) : Json());
    }
    line[output_.name] = std::move(output_.per_step ? values : values.items()[0]);
    if (labels_ != nullptr) {
      line[output_.name == "output" ? "label" : output_.name + "_label"] =
          std::move(output_.per_step ? labels : labels.items()[0]);
    }
    return finite;
  }

 private:
  Json label(std::span<const double> probabilities) const {
    const std::int32_t position = decision_.decide(probabilities);
    return unquoted_ ? Json::parse((*labels_)[position]) : Json((*labels_)[position]);
  }

  const Model::Output& output_;
  const Tensor& tensor_;
  std::vector<double> values_;
  Sizes item_shape_;
  std::int64_t item_size_ = 1;
  std::vector<std::int64_t> lengths_;
  const std::vector<std::string>* labels_ = nullptr;
  Decision decision_;
  bool unquoted_ = false;
};

/// The series, and the time of what an example predicts: a list if the output has steps, and for each a list if it
/// reaches several rows ahead.
Json keys_of_example(const TableSplit& table, std::int64_t example, const Model& model) {
  const std::vector<std::string> names = table.key_names();
  const std::vector<std::string> first = table.key_values(example, 0, 0);
  Json keys = Json::object();
  for (std::size_t i = 0; i < names.size(); ++i) keys[names[i]] = first[i];
  const std::int64_t horizon = ForecastDetails::read(model.signature()).horizon.value_or(0);
  const auto times_at = [&](std::int64_t step) {
    Json times = Json::array();
    for (std::int64_t ahead = 0; ahead < std::max<std::int64_t>(horizon, 1); ++ahead)
      times.push_back(table.key_values(example, step, ahead).back());
    return horizon > 1 ? times : times.items()[0];
  };
  if (model.signature().targets.at(0).per_step()) {
    Json& times = keys[names.back()] = Json::array();
    for (std::int64_t step = 0; step < table.window_at(example).length; ++step) times.push_back(times_at(step));
  } else if (horizon > 1) {
    keys[names.back()] = times_at(0);
  }
  return keys;
}

class Predict : public Command {
 public:
  void declare(Arguments& arguments) override {
    add_model_argument(arguments, model_);
    arguments.add("FILE", file_, "Examples in the format of the model's training data, without the need for targets",
                  {.required = true});
    arguments.add("-o,--output", output_, "Where to write a line for each example, or a .csv, .tsv or .wav file",
                  {.placeholder = "FILE"});
    arguments.add("--control", controls_, "The setting of a knob, for a model of audio pairs",
                  {.placeholder = "NAME=VALUE"});
    arguments.add("--show", shown_names_, "Adds a layer's output, or a named value such as rnn.k, to each result",
                  {.placeholder = "NAME"});
    add_reading_arguments(arguments, settings_);
    sequences_.declare(arguments);
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    refuse_binary_output(output_, ".jsonl or .csv");
    check_output_path(output_, {file_, model_file_at(model_)});
    const Model model = load({.threads = context.hardware.threads, .device = context.hardware.device});
    if (model.outputs().empty()) fail<InputError>(model_, ": ", why_only_by_name());
    std::vector<std::string> suffixes{".jsonl", ".csv", ".tsv", ".wav", ".json", ".ndjson"};
    if (!model.outputs()[0].decoding.empty()) suffixes.emplace_back(".txt");
    warn_of_unknown_suffix(output_, suffixes, "JSON Lines");
    sequences_.check(model);
    const ShownValues shown = shown_values(model, context);
    if (!model.outputs()[0].decoding.empty()) {
      sequences_.write(model, shown, file_, output_, context, [&] { return read_examples(model, context.registry); });
      return 0;
    }
    if (names_wav(output_)) {
      if (!shown.empty())
        fail<InputError>("-o ", output_, ": sound has no room for --show; name a .jsonl or .csv file");
      context.require_cpu("-o FILE.wav");
      write_sound(output_, predict_sound(model, sound_input(model, file_, controls_)));
      context.note(message("wrote ", output_));
      return 0;
    }
    const std::shared_ptr<const Split> examples = read_examples(model, context.registry);
    const auto* table = dynamic_cast<const TableSplit*>(examples.get());
    if (table != nullptr) context.note(table->summary());
    if (names_table(output_)) {
      context.note(message("wrote ", write_prediction_table(model, shown, *examples, output_), " rows to ", output_));
      return 0;
    }
    OutputFile out(output_);
    std::int64_t written = 0;
    std::int64_t not_finite = 0;
    for_each_part(*examples, model.signature(), [&](const Batch& batch) {
      const Batch results = model.predict(batch);
      std::vector<OutputWriter> writers;
      for (const Model::Output& output : model.outputs()) writers.emplace_back(model, output, results);
      const std::vector<ShownTensor> values = shown.of_batch(batch);
      for (std::int64_t row = 0; row < batch_rows(batch, model.signature()); ++row, ++written) {
        Json line = table != nullptr ? keys_of_example(*table, written, model) : Json::object();
        for (const OutputWriter& writer : writers) not_finite += writer.add(row, line) ? 0 : 1;
        for (const ShownTensor& value : values) line[value.key] = value.of_example(row);
        out.write(line.dump() + '\n');
      }
    });
    out.commit();
    if (not_finite > 0)
      CommandContext::warn(message(not_finite, " predictions hold numbers that are not finite, written as null"));
    if (output_ != "-") context.note(message("wrote ", written, " predictions to ", output_));
    return 0;
  }

 private:
  /// In the form that keeps the most digits. Sound is float32.
  Model load(const ModelOptions& options) const {
    if (!names_wav(output_) && controls_.empty())
      return load_exact_model(model_, options, {.on_warning = CommandContext::warn});
    Model model = Model::load(model_, options);
    if (const std::string losses = float32_losses(model.signature()); !losses.empty())
      CommandContext::warn("this model takes and gives float32, so it misses what is finer: " + losses);
    return model;
  }

  ShownValues shown_values(const Model& model, const CommandContext& context) const {
    if (shown_names_.empty()) return {};
    return {has_float64(model.signature()) ? load_float64_model(model_) : load_model(model_), model_, shown_names_,
            context.registry, context.hardware};
  }

  std::shared_ptr<const Split> read_examples(const Model& model, const Registry& given) const {
    if (!controls_.empty() || (names_wav(file_) && model.config().find("data") == nullptr)) {
      return whole_recording(sound_input(model, file_, controls_), model.signature());
    }
    const Json* config = model.config().find("data");
    // A model that was trained from C++ has no data in its config.
    const Registry registry = config != nullptr ? given : with_builtin_readers();
    const Json trained = config != nullptr ? *config : Json{{"type", "jsonl"}, {"train", "-"}};
    const Options root(Json{{"data", with_reading_options(trained, settings_)}}, model_);
    const Options data = root.required_typed("data", "", registry.family<Reader>());
    root.finish();
    return registry.make<Reader>(data)->read(file_, Reader::Purpose::predict,
                                             {.fitted = &model.signature(), .warn = CommandContext::warn});
  }

  std::string model_;
  std::string file_;
  std::string output_ = "-";
  std::vector<std::string> settings_;
  std::vector<std::string> controls_;
  std::vector<std::string> shown_names_;
  SequencePrediction sequences_;
};

}  // namespace

std::shared_ptr<Command> make_predict_command() { return std::make_shared<Predict>(); }

}  // namespace gyre
