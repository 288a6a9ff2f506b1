#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/audio/layer_list.hpp"
#include "exchange/audio/tensors.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

Json shape_of_width(std::int64_t width) { return Json::array({nullptr, nullptr, width}); }

class Writer {
 public:
  explicit Writer(const LayerList& list) : list_(list), width_(list.input().width()) {
    add_scaler(list.input(), /*to_raw=*/false);
    for (const LayerList::Entry& layer : list.layers) add_layer(layer);
    if (list.final_activation.empty()) {
      add_scaler(list.target(), /*to_raw=*/true);
    } else {
      add_activation(list.final_activation);
    }
  }

  Json layers = Json::array();

 private:
  Json& add(const char* type, std::int64_t width, const std::vector<Tensor>& weights) {
    Json lists = Json::array();
    for (const Tensor& weight : weights) lists.push_back(to_lists(weight));
    width_ = width;
    layers.push_back({{"type", type}, {"activation", ""}, {"shape", shape_of_width(width)}, {"weights", lists}});
    return layers.items().back();
  }

  /// `x * factors + shifts`, as a dense layer.
  void add_diagonal(const std::vector<double>& factors, const std::vector<double>& shifts) {
    std::vector<double> matrix(width_ * width_);
    for (std::int64_t i = 0; i < width_; ++i) matrix[i * width_ + i] = factors[i];
    add("dense", width_, {Tensor::of({width_, width_}, matrix).cast(float32), Tensor::of(shifts).cast(float32)});
  }

  void add_scaler(const Field& field, bool to_raw) {
    if (field.scale.empty() && field.offset.empty()) return;
    const std::vector<double> ones(width_, 1);
    const std::vector<double> zeros(width_, 0);
    std::vector<double> factors = field.scale.empty() ? ones : field.scale;
    std::vector<double> shifts = field.offset.empty() ? zeros : field.offset;
    if (to_raw) return add_diagonal(factors, shifts);
    // In one layer, a column far from zero would lose its digits before the offset came off.
    for (double& shift : shifts) shift = -shift;
    for (double& factor : factors) factor = 1 / factor;
    add_diagonal(ones, shifts);
    add_diagonal(factors, zeros);
  }

  /// RTNeural ignores the activation of other layers than these two.
  void add_activation(const std::string& name) {
    Json* last = layers.items().empty() ? nullptr : &layers.items().back();
    const bool is_free = last != nullptr && last->at("activation") == Json("") &&
                         (last->at("type") == Json("dense") || last->at("type") == Json("conv1d"));
    (is_free ? *last : add("activation", width_, {}))["activation"] = name;
  }

  void add_linear(const LayerList::Entry& layer) {
    list_.require_standard(layer, {"activation", "kernel", "dilation", "groups", "padding"});
    const Tensor weight = list_.weight(layer, "weight");
    const std::int64_t width_before = width_;
    Json& added = add(layer.type.c_str(), weight.shape()[0], {with_axes_reversed(weight), list_.bias(layer)});
    if (layer.type == "conv1d") {
      if (layer.text("padding") != "causal" && layer.integer("kernel") != 1)
        list_.refuse(layer, R"(the format needs "padding": "causal")");
      added["kernel_size"] = Sizes{layer.integer("kernel")};
      added["dilation"] = Sizes{layer.integer("dilation")};
      added["groups"] = width_before / weight.shape()[1];
    }
    const std::string activation = layer.text("activation");
    if (activation == "identity") return;
    if (!is_rtneural_activation(activation))
      list_.refuse(layer, "the format has no activation " + in_quotes(activation));
    add_activation(activation);
  }

  void add_recurrent(const LayerList::Entry& layer) {
    list_.require_standard(layer);
    const bool is_gru = layer.type == "gru";
    for (std::int64_t level = 0; level < layer.integer("layers"); ++level) {
      const auto theirs = [&](const Tensor& own) {
        return with_axes_reversed(is_gru ? with_first_gates_swapped(own) : own);
      };
      const auto weight = [&](const char* name) { return theirs(list_.weight(layer, message(name, "_l", level))); };
      std::vector<float> biases = theirs(list_.bias(layer, message("_ih_l", level))).to_vector<float>();
      const std::vector<float> recurrent = theirs(list_.bias(layer, message("_hh_l", level))).to_vector<float>();
      // The GRU's reset gate acts on the recurrent bias, so the two stay apart.
      if (is_gru) {
        biases.insert(biases.end(), recurrent.begin(), recurrent.end());
      } else {
        std::ranges::transform(biases, recurrent, biases.begin(), std::plus());
      }
      const Tensor bias = is_gru ? Tensor::of({2, std::ssize(recurrent)}, biases) : Tensor::of(biases);
      add(layer.type.c_str(), layer.integer("size"), {weight("weight_ih"), weight("weight_hh"), bias});
    }
  }

  void add_layer(const LayerList::Entry& layer) {
    const auto weight = [&](const char* name) { return list_.weight(layer, name); };
    if (layer.type == "dense" || layer.type == "conv1d") {
      add_linear(layer);
    } else if (layer.type == "lstm" || layer.type == "gru") {
      add_recurrent(layer);
    } else if (is_rtneural_activation(layer.type)) {
      list_.require_standard(layer);
      add_activation(layer.type);
    } else if (layer.type == "prelu" || layer.type == "leaky_relu") {
      list_.require_standard(layer, {"slope"});
      std::vector<float> slopes = layer.type == "prelu" ? weight("weight").to_vector<float>()
                                                        : std::vector{layer.options.at("slope").as<float>()};
      slopes.resize(width_, float{slopes[0]});
      add("prelu", width_, {Tensor::of({1, width_}, slopes)});
    } else if (layer.type == "batch_norm") {
      list_.require_standard(layer, {"epsilon"});
      add("batchnorm", width_,
          {weight("weight"), weight("bias"), weight("running_mean"), weight("running_var")})["epsilon"] =
          layer.options.at("epsilon");
    } else {
      list_.refuse(layer, "the format has no " + in_quotes(layer.type));
    }
  }

  const LayerList& list_;
  std::int64_t width_;
};

}  // namespace

ExportNotes export_rtneural(const SavedModel& model, const std::string& path) {
  const LayerList list(model, "RTNeural");
  Json file{{"in_shape", shape_of_width(list.input().width())}};
  ExportNotes notes{.warnings = list.warnings};
  if (list.skipped_channels > 0) {
    file["in_skip"] = list.skipped_channels;
    notes.warnings.push_back(
        message("RTNeural has no skip connection: the file says \"in_skip\": ", list.skipped_channels,
                ", and the program that loads it must add the input to the output, once"));
  }
  if (const std::optional<std::int64_t> rate = SoundDetails::read(model.signature).sample_rate)
    file["samplerate"] = *rate;
  file["layers"] = Writer(list).layers;
  write_file(path, file.dump() + '\n');
  notes.summary = message("wrote ", file.at("layers").items().size(), " layers to ", path);
  return notes;
}

}  // namespace gyre
