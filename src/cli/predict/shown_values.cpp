#include "cli/predict/shown_values.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "model/file/shown_graph.hpp"
#include "model/model_state.hpp"
#include "train/saved_network.hpp"
#include "train/weights.hpp"

namespace gyre {
namespace {

[[noreturn]] void refuse_old_file(const std::string& source, const std::string& reason) {
  fail<InputError>("--show: ", source, " was saved before a model file held the values of its layers, and ", reason,
                   ". It can show nothing but its outputs; train it again, or from its weights with train.init");
}

/// For a file without `SavedModel::shown`: the layers of its config, with its weights.
SavedModel built_from_config(const SavedModel& old, const std::string& source, const Registry& registry) {
  if (old.config.find("model") == nullptr) refuse_old_file(source, "it has no config to build them from");
  try {
    const Options root(Json{{"model", old.config.at("model")}, {"loss", old.config.at("loss")}});
    const NetworkConfig config(root, registry);
    root.finish();
    const auto graph = std::make_shared<Graph>();
    const Network network =
        config.build(*graph, old.signature, {.carry_state_if_causal = true, .decoder_step = true, .dry_run = true});
    SavedModel model = saved_model_of(graph, network, old.signature, old.config);
    if (model.weights.size() != old.weights.size()) fail("it has other weights");
    set_values(model.weights, values_of(old.weights));
    return model;
  } catch (const Error& error) {
    refuse_old_file(source,
                    message("they cannot be built from its config, unless with a --plugin (", error.what(), ")"));
  }
}

std::vector<NamedValue> values_in(const SavedModel& model, const std::string& source) {
  try {
    return shown_from_json(model);
  } catch (const Error& error) {
    fail<InputError>("--show: ", source, ": the values of its layers cannot be loaded: ", error.what());
  }
}

const NamedValue& value_named(const std::vector<NamedValue>& values, const std::string& name) {
  if (const auto found = std::ranges::find(values, name, &NamedValue::name); found != values.end()) return *found;
  std::vector<std::string> names;
  std::string list;
  for (const NamedValue& value : values) list += (list.empty() ? "" : ", ") + names.emplace_back(value.name);
  const std::string meant = nearest_name(name, names);
  fail<InputError>("--show: the model has no layer or value named ", in_quotes(name),
                   meant.empty() ? "." : "; did you mean " + in_quotes(meant) + "?", " It can show ",
                   list.empty() ? "nothing, as none of its layers has a name" : list);
}

/// Those that a line of the results may have by itself.
std::set<std::string> keys_of_results(const SavedModel& model) {
  if (!model.outputs[0].decoding.empty())
    return {"output", "score", "log_probability", "cut_short", "alignment", "best"};
  std::set<std::string> keys{"label"};
  for (const SavedModel::Output& output : model.outputs) keys.insert({output.name, output.name + "_label"});
  return keys;
}

/// Gives `values` and then the model's own outputs, if asked, each named by its position.
Predictor compile_values(SavedModel model, const Signature& signature, std::vector<SavedModel::Output> values,
                         bool with_outputs, const Hardware& hardware) {
  if (with_outputs) values.insert(values.end(), model.outputs.begin(), model.outputs.end());
  for (std::size_t i = 0; i < values.size(); ++i) values[i].name = std::to_string(i);
  model.outputs = std::move(values);
  model.signature = signature;
  return compile_predictor(model, hardware);
}

Batch run_on(const Predictor& predictor, const Batch& inputs) {
  std::vector<Tensor> arguments;
  arguments.reserve(predictor.input_names.size());
  for (const std::string& name : predictor.input_names) arguments.push_back(inputs.at(name));
  const std::vector<Tensor> values = predictor.function.call(arguments);
  Batch results;
  for (std::size_t i = 0; i < values.size(); ++i) results[predictor.output_names[i]] = values[i];
  return results;
}

bool agree(const Tensor& a, const Tensor& b) {
  constexpr double tolerance = 1e-3;
  const auto close = [](double x, double y) { return !(std::abs(x - y) > tolerance * std::max(1.0, std::abs(y))); };
  return a.shape() == b.shape() && std::ranges::equal(a.to_vector<double>(), b.to_vector<double>(), close);
}

/// Each row's best hypothesis and the end token, as the target of a decoder.
void add_written_tokens(Batch& batch, const Field& target, const std::vector<std::vector<Hypothesis>>& hypotheses) {
  std::vector<std::int32_t> lengths;
  lengths.reserve(hypotheses.size());
  for (const std::vector<Hypothesis>& row : hypotheses)
    lengths.push_back(static_cast<std::int32_t>(row.at(0).tokens.size()) + 1);
  Tensor tokens = Tensor::full(int32, {std::ranges::max(lengths), std::ssize(lengths)}, DecoderGraph::end_token);
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    const std::vector<std::int32_t>& written = hypotheses[row][0].tokens;
    for (std::size_t step = 0; step < written.size(); ++step)
      tokens.mutable_values<std::int32_t>()[step * lengths.size() + row] = written[step];
  }
  batch[target.name] = tokens;
  batch[target.lengths_name()] = Tensor::of(lengths);
}

}  // namespace

Json nested_lists(std::span<const double> values, std::span<const std::int64_t> shape, DType dtype) {
  if (shape.empty()) return dtype == float64 ? Json(values[0]) : Json(static_cast<float>(values[0]));
  Json list = Json::array();
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const std::size_t size = values.size() / shape[0];
    list.push_back(nested_lists(values.subspan(i * size, size), shape.subspan(1), dtype));
  }
  return list;
}

std::int64_t ShownTensor::steps(std::int64_t row) const {
  if (!per_step) return 1;
  return lengths.empty() ? values.shape()[0] : std::clamp<std::int64_t>(lengths[row], 0, values.shape()[0]);
}

std::int64_t ShownTensor::width() const {
  std::int64_t size = 1;
  for (const std::int64_t axis : std::span(values.shape()).subspan(per_step ? 2 : 1)) size *= axis;
  return size;
}

std::span<const float> ShownTensor::item(std::int64_t row, std::int64_t step) const {
  return values.values<float>().subspan((per_step ? step * values.shape()[1] + row : row) * width(), width());
}

Json ShownTensor::of_example(std::int64_t row) const {
  const auto at_step = [&](std::int64_t step) {
    const std::span<const float> numbers = item(row, step);
    return nested_lists(std::vector<double>(numbers.begin(), numbers.end()),
                        std::span(values.shape()).subspan(per_step ? 2 : 1), float32);
  };
  if (!per_step) return at_step(0);
  Json list = Json::array();
  for (std::int64_t step = 0; step < steps(row); ++step) list.push_back(at_step(step));
  return list;
}

ShownValues::ShownValues(SavedModel model, const std::string& source, const std::vector<std::string>& names,
                         const Registry& registry, const Hardware& hardware)
    : source_(source), signature_(model.signature), has_decoder_(model.decoder.has_value()) {
  if (has_decoder_) signature_.inputs.push_back(*model.signature.find(model.outputs[0].target));
  if (model.shown.empty()) {
    SavedModel built = built_from_config(model, source, registry);
    original_ = compile_values(std::exchange(model, std::move(built)), signature_, {}, true, hardware);
  }
  const std::vector<NamedValue> values = values_in(model, source);
  std::set<std::string> keys = keys_of_results(model);
  std::set<std::string> seen;
  std::vector<SavedModel::Output> outputs;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) continue;
    const NamedValue& named = value_named(values, name);
    std::string key = name;
    while (!keys.insert(key).second) key += "_shown";
    const std::span<const Dim> item_shape = std::span(named.value.shape()).subspan(named.per_step ? 2 : 1);
    wanted_.push_back({key, named.per_step, std::ranges::all_of(item_shape, &Dim::is_constant)});
    outputs.push_back({name, named.value, named.per_step, named.lengths});
  }
  predictor_ = compile_values(model, signature_, outputs, original_.has_value(), hardware);
}

std::vector<ShownTensor> ShownValues::of_batch(Batch batch,
                                               const std::vector<std::vector<Hypothesis>>& hypotheses) const {
  if (empty()) return {};
  if (has_decoder_) add_written_tokens(batch, signature_.inputs.back(), hypotheses);
  batch = complete_inputs(signature_, std::move(batch));
  const Batch results = run_on(predictor_, batch);
  if (original_) {
    const Batch expected = run_on(*original_, batch);
    for (std::size_t i = 0; expected.contains(std::to_string(i)); ++i) {
      const auto found = results.find(std::to_string(wanted_.size() + i));
      if (found == results.end() || !agree(found->second, expected.at(std::to_string(i))))
        refuse_old_file(source_, "the layers that its config names now compute something else");
    }
  }
  std::vector<ShownTensor> shown = wanted_;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    shown[i].values = results.at(std::to_string(i));
    if (const auto lengths = results.find(message(i, "_lengths")); lengths != results.end())
      shown[i].lengths = lengths->second.to_vector<std::int64_t>();
  }
  return shown;
}

}  // namespace gyre
