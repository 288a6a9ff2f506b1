#include <array>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/audio/layer_list.hpp"
#include "exchange/audio/tensors.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

/// Each has one LSTM layer of a fixed size compiled in.
struct PlugIn {
  const char* name;
  std::int64_t size;
  std::int64_t most_knobs;
};
constexpr std::array plug_ins{PlugIn{"Proteus", 40, 1}, PlugIn{"NeuralPi", 20, 2}};
constexpr std::int64_t plug_in_rate = 44100;

void note_the_fit(const SavedModel& model, const LayerList& list, ExportNotes& notes) {
  const LayerList::Entry& cell = list.layers[0];
  const std::optional<std::int64_t> rate = SoundDetails::read(model.signature).sample_rate;
  const std::int64_t channels = AudioPairDetails::read(model.signature).channels.value_or(1);
  const bool could_fit = cell.type == "lstm" && cell.integer("layers") == 1 && list.target().width() == 1 &&
                         rate.value_or(plug_in_rate) == plug_in_rate && channels == 1;
  std::string needs;
  for (const PlugIn& plug_in : plug_ins) {
    if (could_fit && cell.integer("size") == plug_in.size && list.input().width() - 1 <= plug_in.most_knobs) {
      notes.summary += message("; it fits ", plug_in.name, rate ? "" : ", if its data was at 44100 Hz");
      return;
    }
    needs += message(plug_in.name, " needs an LSTM of ", plug_in.size, " units and at most ", plug_in.most_knobs,
                     plug_in.most_knobs == 1 ? " knob; " : " knobs; ");
  }
  notes.warnings.push_back(message("the model fits no GuitarML plug-in: ", needs,
                                   "both need one layer and mono audio at ", plug_in_rate, " Hz"));
}

void note_knobs_out_of_reach(const SavedModel& model, ExportNotes& notes) {
  if (!ControlDetails::has_ranges(model.signature)) return;
  const ControlDetails controls = ControlDetails::read(model.signature);
  for (std::size_t i = 0; controls.ranges && i < controls.ranges->size(); ++i) {
    const auto [lowest, highest] = (*controls.ranges)[i];
    if (lowest >= 0 && highest <= 1) continue;
    notes.warnings.push_back(message("the plug-ins' knobs run from 0 to 1, but the control ",
                                     excerpt(Json(controls.names[i])), " was trained on ",
                                     excerpt(Json(std::vector{lowest, highest}))));
  }
}

}  // namespace

ExportNotes export_guitarml(const SavedModel& model, const std::string& path) {
  const LayerList list(model, "GuitarML");
  const std::map<std::string, std::string> units{{"lstm", "LSTM"}, {"gru", "GRU"}, {"rnn", "RNN"}};
  const std::string form = "the format has an lstm, gru or rnn, then a dense layer with no activation, then a skip";
  for (std::size_t i = 0; i < list.layers.size(); ++i) {
    const LayerList::Entry& layer = list.layers[i];
    const bool fits =
        i == 0 ? units.contains(layer.type) : i == 1 && layer.type == "dense" && layer.has("activation", "identity");
    if (!fits) list.refuse(layer, form);
  }
  if (list.layers.size() != 2) list.refuse(form);
  const LayerList::Entry& cell = list.layers[0];
  const LayerList::Entry& head = list.layers[1];
  list.require_standard(cell);
  list.require_standard(head, {"activation"});
  if (list.skipped_channels == 0) {
    list.refuse(R"(the plug-ins always add the input to the output, so the model must be trained to; )"
                R"(end it with {"type": "skip", "channels": [0]})");
  }

  Json file{{"model_data", Json{{"model", "SimpleRNN"},
                                {"input_size", list.input().width()},
                                {"skip", list.skipped_channels},
                                {"output_size", list.target().width()},
                                {"unit_type", units.at(cell.type)},
                                {"num_layers", cell.integer("layers")},
                                {"hidden_size", cell.integer("size")},
                                {"bias_fl", true}}}};
  Json& weights = file["state_dict"];
  for (std::int64_t level = 0; level < cell.integer("layers"); ++level) {
    const std::array suffixes{message("_ih_l", level), message("_hh_l", level)};
    for (const std::string& suffix : suffixes)
      weights["rec.weight" + suffix] = to_lists(list.weight(cell, "weight" + suffix));
    for (const std::string& suffix : suffixes) weights["rec.bias" + suffix] = to_lists(list.bias(cell, suffix));
  }
  weights["lin.weight"] = to_lists(list.weight(head, "weight"));
  weights["lin.bias"] = to_lists(list.bias(head));
  write_file(path, file.dump() + '\n');
  ExportNotes notes{.summary = "wrote " + path, .warnings = list.warnings};
  note_the_fit(model, list, notes);
  note_knobs_out_of_reach(model, notes);
  return notes;
}

}  // namespace gyre
