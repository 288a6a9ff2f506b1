#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/audio/tensors.hpp"
#include "io/files.hpp"
#include "io/json_size.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_file_bytes = std::size_t{64} << 20;
constexpr std::int64_t max_size = 1 << 16;
constexpr std::int64_t max_convolution_numbers = 1 << 24;
constexpr std::size_t max_layers = 1000;

/// A value of the file, with its path for errors.
struct LocatedJson {
  const Json& value;
  std::string path;

  [[noreturn]] void refuse(const std::string& reason) const { fail<InputError>(path, ": ", reason); }
  bool has(const std::string& key) const { return value.find(key) != nullptr; }
  LocatedJson at(const std::string& key) const {
    if (!has(key)) refuse(message("expected an object with the key ", in_quotes(key)));
    return {value.at(key), message(path, '/', key)};
  }
  std::size_t count() const {
    if (!value.is_array()) refuse("expected a list, not " + excerpt(value));
    return value.items().size();
  }
  LocatedJson item(std::size_t index) const {
    if (index >= count()) refuse(message("expected at least ", index + 1, " elements"));
    return {value.items()[index], message(path, '/', index)};
  }
  std::string text() const {
    if (!value.is_string()) refuse("expected a string, not " + excerpt(value));
    return value.as_string();
  }
  /// A number, or the last of a list.
  std::int64_t size(std::int64_t least = 1) const {
    // Keras puts the shape of an InputLayer in a list of its own.
    if (value.is_array() && count() == 1 && value.items()[0].is_array()) return item(0).size(least);
    if (value.is_array() && count() > 3) refuse("layers on images cannot be imported");
    const Json& number = value.is_array() && count() > 0 ? value.items().back() : value;
    if (!number.is_integer() || number.as_integer() < least || number.as_integer() > max_size)
      refuse(message("expected a whole number from ", least, " to ", max_size, ", not ", excerpt(number)));
    return number.as_integer();
  }
  std::array<std::int64_t, 2> matrix_shape() const {
    if (!item(0).value.is_array() || item(0).item(0).value.is_array())
      refuse("expected a matrix, as Linear and the recurrent modules have");
    return {static_cast<std::int64_t>(count()), static_cast<std::int64_t>(item(0).count())};
  }
  Tensor tensor(const Sizes& shape) const { return from_lists(value, shape, path); }
};

/// How many of the input's first channels are added to the output.
std::int64_t skip_of(const LocatedJson& holder, const char* key, std::int64_t otherwise) {
  if (!holder.has(key)) return otherwise;
  const LocatedJson skip = holder.at(key);
  return skip.value.is_bool() ? static_cast<std::int64_t>(skip.value == Json(true)) : skip.size(0);
}

/// Adds the skip, if there is one, and the signature.
void finish(ImportedModel& model, std::int64_t inputs, std::int64_t outputs, std::int64_t skip,
            const LocatedJson& holder, std::int64_t input_channels = 0) {
  if (skip > 0) {
    if (skip > inputs || (skip != 1 && skip != outputs))
      holder.refuse(message("a skip of ", skip, " of ", inputs, " inputs cannot be added to ", outputs, " outputs"));
    Sizes channels(outputs);
    if (skip > 1) std::iota(channels.begin(), channels.end(), 0);
    model.layers.push_back({{"type", "skip"}, {"channels", channels}});
  }
  model.signature.inputs = {{.name = "input", .ragged = true, .shape = {inputs}}};
  model.signature.targets = {{.name = "target", .ragged = true, .shape = {outputs}}};
  // As in amplifier models, the inputs past the channels are knobs. Most files give only the output's channels.
  if (input_channels == 0) input_channels = outputs;
  if (inputs < input_channels) return;
  std::vector<std::string> controls;
  for (std::int64_t i = input_channels; i < inputs; ++i) controls.push_back(message("control_", controls.size() + 1));
  AudioPairDetails{.channels = input_channels}.write(model.signature);
  ControlDetails{.names = controls}.write(model.signature);
}

/// Trainers write the rate as a number or as a string, and in several places; AIDA-X's is under "metadata".
void read_sample_rate(const LocatedJson& file, ImportedModel& model) {
  std::vector<LocatedJson> holders{file};
  for (const char* key : {"metadata", "model_data"}) {
    if (file.has(key)) holders.push_back(file.at(key));
  }
  std::optional<std::int64_t> known;
  for (const LocatedJson& holder : holders) {
    for (const char* key : {"samplerate", "sample_rate"}) {
      if (!holder.has(key) || holder.value.at(key).is_null()) continue;
      const LocatedJson given = holder.at(key);
      double rate = given.value.is_number() ? given.value.as_number() : 0;
      if (given.value.is_string()) {
        const std::string text = given.text();
        if (std::from_chars(text.data(), text.data() + text.size(), rate).ptr != text.data() + text.size()) rate = 0;
      }
      if (rate < 1 || rate > std::numeric_limits<std::int32_t>::max() || rate != std::floor(rate)) {
        model.warnings.push_back(
            message(given.path, ": ", excerpt(given.value), " is no whole number of hertz, so it is left out"));
      } else if (!known) {
        known = static_cast<std::int64_t>(rate);
      } else if (static_cast<double>(*known) != rate) {
        model.warnings.push_back(
            message(given.path, ": the file gives two sample rates; the model has ", *known, " Hz"));
      }
    }
  }
  SoundDetails{.sample_rate = known}.write(model.signature);
}

class RTNeuralReader {
 public:
  explicit RTNeuralReader(const LocatedJson& file) : width_(file.at("in_shape").size()) {
    const std::int64_t inputs = width_;
    const LocatedJson layers = file.at("layers");
    if (layers.count() == 0 || layers.count() > max_layers)
      layers.refuse(message("expected 1 to ", max_layers, " layers"));
    for (std::size_t i = 0; i < layers.count(); ++i) read_layer(layers.item(i), i);
    finish(model, inputs, width_, skip_of(file, "in_skip", 0), file.has("in_skip") ? file.at("in_skip") : file);
    for (const char* gain : {"in_gain", "out_gain"}) {
      if (file.has(gain) && file.value.at(gain) != Json(0))
        model.warnings.push_back(
            message(in_quotes(gain), " is a plug-in's setting; like RTNeural, the model leaves it out"));
    }
  }

  ImportedModel model;

 private:
  Json& add(const std::string& type) {
    model.layers.push_back({{"type", type}, {"name", name_}});
    return model.layers.items().back();
  }
  void set(const char* weight, const Tensor& value) { model.weights[message(name_, '.', weight)] = value; }

  void read_recurrent(const std::string& type, const LocatedJson& weights, std::int64_t size) {
    const bool has_bias = weights.count() > 2;
    Json& options = add(type);
    options["size"] = size;
    if (!has_bias) options["bias"] = false;
    const bool is_gru = type == "gru";
    const std::int64_t gates = (is_gru ? 3 : 4) * size;
    const auto ours = [&](const LocatedJson& lists, const Sizes& shape) {
      const Tensor turned = with_axes_reversed(lists.tensor(shape));
      return is_gru ? with_first_gates_swapped(turned) : turned;
    };
    set("weight_ih_l0", ours(weights.item(0), {width_, gates}));
    set("weight_hh_l0", ours(weights.item(1), {size, gates}));
    if (!has_bias) return;
    const LocatedJson biases = weights.item(2);
    if (is_gru && biases.count() != 2) biases.refuse("expected two rows of biases, as Keras has with reset_after=True");
    set("bias_ih_l0", ours(is_gru ? biases.item(0) : biases, {gates}));
    set("bias_hh_l0", is_gru ? ours(biases.item(1), {gates}) : Tensor::zeros(float32, {gates}));
  }

  Tensor read_kernel(const LocatedJson& layer, std::int64_t size, Json& options) {
    const std::int64_t kernel = layer.at("kernel_size").size();
    const std::int64_t dilation = layer.at("dilation").size();
    const std::int64_t groups = layer.has("groups") ? layer.at("groups").size() : 1;
    if (width_ % groups != 0 || size % groups != 0) layer.at("groups").refuse("must divide both widths");
    convolution_numbers_ += kernel * width_ * (dilation + size);
    if (convolution_numbers_ > max_convolution_numbers)
      layer.refuse(
          message("the convolutions' weights and past inputs may be ", max_convolution_numbers, " numbers in all"));
    options["kernel"] = kernel;
    options["dilation"] = dilation;
    options["padding"] = "causal";
    options["groups"] = groups;
    return with_axes_reversed(layer.at("weights").item(0).tensor({kernel, width_ / groups, size}));
  }

  void read_linear(const LocatedJson& layer, bool is_convolution, std::int64_t size) {
    Json& options = add(is_convolution ? "conv1d" : "dense");
    options["size"] = size;
    const LocatedJson weights = layer.at("weights");
    set("weight", is_convolution ? read_kernel(layer, size, options)
                                 : with_axes_reversed(weights.item(0).tensor({width_, size})));
    set("bias", weights.count() > 1 ? weights.item(1).tensor({size}) : Tensor::zeros(float32, {size}));
  }

  void read_prelu(const LocatedJson& weights) {
    const LocatedJson slopes = weights.item(0).item(0);
    const bool per_channel = slopes.count() > 1;
    add("prelu")["per_channel"] = per_channel;
    set("weight", slopes.tensor({per_channel ? width_ : 1}));
  }

  void read_batch_norm(const LocatedJson& layer) {
    add("batch_norm")["epsilon"] = layer.at("epsilon").value;
    const LocatedJson weights = layer.at("weights");
    const bool affine = weights.count() > 2;
    set("weight", affine ? weights.item(0).tensor({width_}) : Tensor::full(float32, {width_}, 1));
    set("bias", affine ? weights.item(1).tensor({width_}) : Tensor::zeros(float32, {width_}));
    set("running_mean", weights.item(affine ? 2 : 0).tensor({width_}));
    set("running_var", weights.item(affine ? 3 : 1).tensor({width_}));
  }

  void read_layer(const LocatedJson& layer, std::size_t index) {
    const std::string type = layer.at("type").text();
    const std::int64_t size = layer.at("shape").size();
    const std::string activation = layer.has("activation") ? layer.at("activation").text() : "";
    name_ = message("layer_", index);
    // RTNeural's exporter has no name for Dropout and its like, and takes any TimeDistributed for a dense layer.
    const bool is_bare = (type == "unknown" || type == "time-distributed-dense") && activation.empty() &&
                         size == width_ && (!layer.has("weights") || layer.at("weights").count() == 0);
    if (is_bare) {
      model.warnings.push_back(
          message(layer.path,
                  ": this layer has no weights, and the file does not say what it is, so it is left out. That is right "
                  "for Dropout, but not for a layer that acts in prediction, such as LeakyReLU"));
      return;
    }
    const bool is_linear = type == "dense" || type == "time-distributed-dense" || type == "conv1d";
    const bool is_recurrent = type == "lstm" || type == "gru";
    if (is_linear) {
      read_linear(layer, type == "conv1d", size);
    } else if (is_recurrent) {
      read_recurrent(type, layer.at("weights"), size);
    } else if (type == "prelu") {
      read_prelu(layer.at("weights"));
    } else if (type == "batchnorm") {
      read_batch_norm(layer);
    } else if (type != "activation") {
      layer.at("type").refuse(
          message("a layer of the type ", in_quotes(type),
                  " cannot be imported; dense, conv1d, lstm, gru, prelu, batchnorm and activation can"));
    }
    if (!is_linear && !is_recurrent && size != width_) layer.at("shape").refuse(message("expected the width ", width_));
    width_ = size;
    // A recurrent layer's "tanh" is the one inside its cell.
    if (activation.empty() || (is_recurrent && activation == "tanh")) return;
    if ((!is_linear && type != "activation") || !is_rtneural_activation(activation))
      layer.at("activation").refuse(message("RTNeural does not apply ", in_quotes(activation), " to this layer"));
    model.layers.push_back({{"type", activation}});
  }

  std::int64_t width_;
  std::int64_t convolution_numbers_ = 0;
  std::string name_;
};

/// A type of recurrent layer, as PyTorch has it.
struct Unit {
  const char* pytorch_name;
  const char* type;
  std::int64_t gates;
};
constexpr std::array units{Unit{"LSTM", "lstm", 4}, Unit{"GRU", "gru", 3}, Unit{"RNN", "rnn", 1}};

/// Makes layers of the modules in a PyTorch state dict. Their tensors' names start with a `prefix`.
class StateDict {
 public:
  StateDict(LocatedJson tensors, ImportedModel& model) : tensors_(std::move(tensors)), model_(model) {}

  void add_recurrent(const std::string& prefix, const std::string& name, const Unit& unit, std::int64_t inputs,
                     std::int64_t size, std::int64_t levels) {
    const std::int64_t rows = unit.gates * size;
    const bool has_bias = tensors_.has(prefix + "bias_ih_l0");
    for (std::int64_t level = 0; level < levels; ++level) {
      read(prefix, name, message("weight_ih_l", level), {rows, level == 0 ? inputs : size});
      read(prefix, name, message("weight_hh_l", level), {rows, size});
      if (!has_bias) continue;
      read(prefix, name, message("bias_ih_l", level), {rows});
      read(prefix, name, message("bias_hh_l", level), {rows});
    }
    model_.layers.push_back(
        {{"type", unit.type}, {"name", name}, {"size", size}, {"layers", levels}, {"bias", has_bias}});
  }

  void add_linear(const std::string& prefix, const std::string& name, std::int64_t inputs, std::int64_t size,
                  bool has_bias) {
    read(prefix, name, "weight", {size, inputs});
    if (has_bias) read(prefix, name, "bias", {size});
    model_.layers.push_back({{"type", "dense"}, {"name", name}, {"size", size}, {"bias", has_bias}});
  }

  void require_all_read(const std::string& reason) const {
    for (const std::string& key : tensors_.value.keys()) {
      if (!read_.contains(key)) tensors_.refuse(reason + in_quotes(key));
    }
  }

 private:
  void read(const std::string& prefix, const std::string& name, const std::string& tensor, const Sizes& shape) {
    model_.weights[message(name, '.', tensor)] = tensors_.at(prefix + tensor).tensor(shape);
    read_.insert(prefix + tensor);
  }

  LocatedJson tensors_;
  ImportedModel& model_;
  std::set<std::string> read_;
};

ImportedModel read_guitarml(const LocatedJson& file) {
  const LocatedJson data = file.at("model_data");
  const LocatedJson weights = file.at("state_dict");
  if (data.has("model") && data.at("model").text() != "SimpleRNN")
    data.at("model").refuse("only SimpleRNN can be imported");
  const std::string unit_type = data.at("unit_type").text();
  const auto* unit = std::ranges::find_if(units, [&](const Unit& known) { return known.pytorch_name == unit_type; });
  if (unit == units.end()) data.at("unit_type").refuse("expected LSTM, GRU or RNN");
  const std::int64_t inputs = data.at("input_size").size();
  const std::int64_t outputs = data.at("output_size").size();
  const std::int64_t size = data.at("hidden_size").size();
  const std::int64_t levels = data.has("num_layers") ? data.at("num_layers").size() : 1;

  ImportedModel model;
  StateDict modules(weights, model);
  modules.add_recurrent("rec.", "rec", *unit, inputs, size, levels);
  const bool has_bias = weights.has("lin.bias") || !data.has("bias_fl") || data.value.at("bias_fl") != Json(false);
  modules.add_linear("lin.", "lin", size, outputs, has_bias);
  modules.require_all_read("\"model_data\" has no place for ");
  const std::int64_t skip = skip_of(data, "skip", 1);
  finish(model, inputs, outputs, skip, data);
  if (skip == 0)
    model.warnings.emplace_back(
        "the file has no skip connection, so this model has none, but GuitarML's plug-ins would add one");
  return model;
}

bool starts_recurrent(const std::string& key) { return key.ends_with("weight_ih_l0"); }

/// A state dict alone, as RTNeural's examples save it. Its modules are taken to run in the order of the file.
ImportedModel read_state_dict(const LocatedJson& file) {
  if (file.value.keys().size() > max_layers) file.refuse(message("expected at most ", max_layers, " tensors"));
  ImportedModel model;
  StateDict modules(file, model);
  std::int64_t inputs = 0;
  std::int64_t width = 0;
  std::string chain;
  for (const std::string& key : file.value.keys()) {
    const std::string prefix = key.substr(0, key.rfind('.') + 1);
    if (key != prefix + "weight_ih_l0" && key != prefix + "weight") continue;
    const LocatedJson first = file.at(key);
    const auto [rows, columns] = first.matrix_shape();
    if (inputs == 0) inputs = width = columns;
    if (columns != width) {
      first.refuse(message("takes ", columns, " values, but the module before it in the file gives ", width,
                           "; only one chain of modules can be imported"));
    }
    const std::string name = message("layer_", model.layers.items().size());
    if (starts_recurrent(key)) {
      width = file.at(prefix + "weight_hh_l0").matrix_shape()[1];
      const auto* unit = std::ranges::find(units, rows / width, &Unit::gates);
      if (unit == units.end()) first.refuse("these are not the gates of an LSTM, a GRU or an RNN");
      std::int64_t levels = 1;
      while (file.has(message(prefix, "weight_ih_l", levels))) ++levels;
      modules.add_recurrent(prefix, name, *unit, columns, width, levels);
    } else {
      width = rows;
      modules.add_linear(prefix, name, columns, width, file.has(prefix + "bias"));
    }
    chain += (chain.empty() ? "" : ", ") + model.layers.items().back().at("type").as_string();
  }
  modules.require_all_read(
      "only Linear, and LSTM, GRU and RNN in one direction, can be imported from a state dict, not ");
  finish(model, inputs, width, 0, file);
  model.warnings.push_back(
      message("a state dict does not say what forward() does, so the model is its modules in the file's order (", chain,
              "), with no activation between them and no skip"));
  return model;
}

/// A file of Neural Amp Modeler. Its weights are one list: for each level the gates' matrix over the input and the
/// hidden state, their bias, and the two initial states; then the head.
ImportedModel read_nam(const LocatedJson& file) {
  if (const std::string kind = file.at("architecture").text(); kind != "LSTM")
    file.at("architecture").refuse(message("only an LSTM can be imported, not ", in_quotes(kind)));
  const std::string version = file.at("version").text();
  if (!version.starts_with("0.5.") && !version.starts_with("0.6.") && !version.starts_with("0.7."))
    file.at("version").refuse("expected 0.5 to 0.7; export the model again with a trainer that writes one of these");
  const LocatedJson config = file.at("config");
  const std::int64_t inputs = config.at("input_size").size();
  const std::int64_t size = config.at("hidden_size").size();
  const std::int64_t levels = config.at("num_layers").size();
  const std::int64_t outputs = config.has("out_channels") ? config.at("out_channels").size() : 1;
  const std::int64_t channels = config.has("in_channels") ? config.at("in_channels").size() : 1;
  if (channels > inputs) config.at("in_channels").refuse("must be at most \"input_size\"");
  const std::int64_t gates = 4 * size;
  const std::int64_t count =
      gates * (inputs + (levels - 1) * size) + levels * (gates * (size + 1) + 2 * size) + outputs * (size + 1);
  const Tensor all = file.at("weights").tensor({count});

  ImportedModel model;
  std::span<const float> rest = all.values<float>();
  const auto take = [&](std::int64_t numbers, std::vector<float>& to) {
    to.insert(to.end(), rest.begin(), rest.begin() + numbers);
    rest = rest.subspan(numbers);
  };
  const auto read = [&](const std::string& name, const Sizes& shape) {
    std::vector<float> values;
    take(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()), values);
    model.weights[name] = Tensor::of(shape, values);
  };
  for (std::int64_t level = 0; level < levels; ++level) {
    const std::int64_t width = level == 0 ? inputs : size;
    std::vector<float> from_input;
    std::vector<float> from_state;
    for (std::int64_t row = 0; row < gates; ++row) {
      take(width, from_input);
      take(size, from_state);
    }
    model.weights[message("rnn.weight_ih_l", level)] = Tensor::of({gates, width}, from_input);
    model.weights[message("rnn.weight_hh_l", level)] = Tensor::of({gates, size}, from_state);
    read(message("rnn.bias_ih_l", level), {gates});
    model.weights[message("rnn.bias_hh_l", level)] = Tensor::zeros(float32, {gates});
    read(message("rnn.initial_h_l", level), {size});
    read(message("rnn.initial_c_l", level), {size});
  }
  read("head.weight", {outputs, size});
  read("head.bias", {outputs});
  model.layers.push_back(
      {{"type", "lstm"}, {"name", "rnn"}, {"size", size}, {"layers", levels}, {"initial_state", "learned"}});
  model.layers.push_back({{"type", "dense"}, {"name", "head"}, {"size", outputs}});
  finish(model, inputs, outputs, 0, config, channels);
  if (file.has("metadata") && file.value.at("metadata").is_object() && !file.value.at("metadata").keys().empty()) {
    model.warnings.emplace_back(
        R"(the file's "metadata" is left out, with any loudness and levels that a plug-in would set its gains by)");
  }
  return model;
}

ImportedModel read_any(const LocatedJson& file) {
  if (file.has("model_data")) return read_guitarml(file);
  if (file.has("architecture")) return read_nam(file);
  if (file.has("in_shape")) return RTNeuralReader(file).model;
  if (file.value.is_object() && std::ranges::any_of(file.value.keys(), starts_recurrent)) return read_state_dict(file);
  fail<InputError>(file.path, R"(this is neither RTNeural's JSON, which has "in_shape", nor GuitarML's, which has )",
                   R"("model_data", nor Neural Amp Modeler's, which has "architecture", )",
                   "nor the state dict of a recurrent network");
}

}  // namespace

ImportedModel import_audio_model(const std::string& path) {
  const Json json = parse_json_within({}, read_file(path, max_file_bytes), path);
  const LocatedJson file{json, path + ": "};
  ImportedModel model = read_any(file);
  read_sample_rate(file, model);
  return model;
}

}  // namespace gyre
