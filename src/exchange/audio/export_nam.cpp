#include <algorithm>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/audio/layer_list.hpp"
#include "exchange/audio/tensors.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

void append_to(std::vector<float>& all, std::span<const float> part) {
  all.insert(all.end(), part.begin(), part.end());
}

/// In the order that `read_nam` describes.
void append_nam_level(std::vector<float>& all, const LayerList& list, const LayerList::Entry& cell,
                      std::int64_t level) {
  const Tensor matrices[] = {list.weight(cell, message("weight_ih_l", level)),
                             list.weight(cell, message("weight_hh_l", level))};
  for (std::int64_t row = 0; row < matrices[0].shape()[0]; ++row) {
    for (const Tensor& matrix : matrices)
      append_to(all, matrix.values<float>().subspan(row * matrix.shape()[1], matrix.shape()[1]));
  }
  std::vector<float> bias = list.bias(cell, message("_ih_l", level)).to_vector<float>();
  std::ranges::transform(bias, list.bias(cell, message("_hh_l", level)).to_vector<float>(), bias.begin(), std::plus());
  append_to(all, bias);
  for (const char* state : {"initial_h_l", "initial_c_l"}) {
    const Tensor initial = cell.has("initial_state", "zeros") ? Tensor::zeros(float32, {cell.integer("size")})
                                                              : list.weight(cell, message(state, level));
    append_to(all, initial.values<float>());
  }
}

}  // namespace

ExportNotes export_nam(const SavedModel& model, const std::string& path) {
  const LayerList list(model, "Neural Amp Modeler");
  const std::string form = "the format has lstm layers of one size, and then a dense layer with no activation";
  if (list.layers.size() < 2) list.refuse(form);
  if (list.skipped_channels > 0)
    list.refuse(R"(the format has no skip; remove the "skip" layer from the config, and train again)");
  if (list.has_scalers()) list.refuse(R"(the format has no scalers; turn off the data's "scale", and train again)");
  if (!list.final_activation.empty()) list.refuse("the format gives no probabilities");

  std::vector<float> weights;
  std::int64_t levels = 0;
  for (const LayerList::Entry& cell : std::span(list.layers).first(list.layers.size() - 1)) {
    if (cell.type != "lstm" || cell.integer("size") != list.layers[0].integer("size")) list.refuse(cell, form);
    list.require_standard(cell, {"initial_state"});
    for (std::int64_t level = 0; level < cell.integer("layers"); ++level) append_nam_level(weights, list, cell, level);
    levels += cell.integer("layers");
  }
  const LayerList::Entry& head = list.layers.back();
  if (head.type != "dense" || !head.has("activation", "identity")) list.refuse(head, form);
  list.require_standard(head, {"activation"});
  append_to(weights, list.weight(head, "weight").to_vector<float>());
  append_to(weights, list.bias(head).to_vector<float>());

  ExportNotes notes{.summary = "wrote " + path, .warnings = list.warnings};
  const std::int64_t inputs = list.input().width();
  const std::int64_t outputs = list.target().width();
  Json file{{"version", "0.5.4"},
            {"architecture", "LSTM"},
            {"config",
             Json{{"input_size", inputs}, {"hidden_size", list.layers[0].integer("size")}, {"num_layers", levels}}}};
  if (inputs != 1 || outputs != 1) {
    // A player from before these keys would read the weights wrongly, so the version must make it refuse.
    file["version"] = "0.7.0";
    file["config"]["in_channels"] = inputs;
    file["config"]["out_channels"] = outputs;
    notes.warnings.push_back(message("the model has ", inputs, " inputs, knobs included, and ", outputs,
                                     " outputs. Neural Amp Modeler's library plays that, but a mono plug-in does not"));
  }
  if (const std::optional<std::int64_t> rate = SoundDetails::read(model.signature).sample_rate) {
    file["sample_rate"] = *rate;
  } else {
    notes.warnings.emplace_back("the model does not know its sample rate, so a player has to guess it");
  }
  file["weights"] = to_lists(Tensor::of(weights));
  write_file(path, file.dump() + '\n');
  return notes;
}

}  // namespace gyre
