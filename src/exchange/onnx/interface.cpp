#include "exchange/onnx/interface.hpp"

#include <algorithm>

#include "core/graph/rows.hpp"
#include "core/messages/message.hpp"
#include "core/signature/decision_details.hpp"
#include "core/signature/details.hpp"
#include "exchange/onnx/short_rows.hpp"
#include "exchange/sound_frames.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// The sequence `x` with zeros past each row's length.
Expr without_padding(const Expr& x, const Expr& lengths) {
  const Expr steps = along_axis(x.graph().iota(lengths.dtype(), x.shape(0)), x.rank(), 0);
  return select(steps < along_axis(lengths, x.rank(), 1), x, 0);
}

/// Such as "state.rnn.h_l0", for the variable "rnn.carried_h_l0.test".
std::string state_name(const Variable& variable) {
  std::string name = variable.name();
  if (name.ends_with(".test")) name.erase(name.rfind('.'));
  constexpr std::string_view mark = "carried_";
  if (const std::size_t at = name.rfind(mark); at != std::string::npos) name.erase(at, mark.size());
  return "state." + name;
}

/// Gives a file the model's inputs, and copies the model's values as functions of them.
class FedModel {
 public:
  FedModel(const SavedModel& model, bool stream, OnnxInterface& file)
      : model_(model), stream_(stream), file_(file), copier_(model, graph()) {
    if (const std::optional<LogMelDetails> analysis = SoundDetails::read(model.signature).log_mel) {
      add_sound(model.signature.inputs[0], SoundFrames(*analysis));
    } else {
      for (const Field& field : model.signature.inputs) add_field(field);
    }
    for (const Update& state : model.state) {
      const Expr stored = state.variable.stored();
      const Shape shape = copier_.shape_of(stored);
      copier_.bind(stored, stream ? file_.add_input(state_name(state.variable), stored.dtype(), shape)
                                  : graph().zeros(stored.dtype(), shape));
    }
  }

  Expr copy(const Expr& x) { return copier_.copy_all({x})[0]; }

  void add_prediction(const SavedModel::Output& output) {
    const Expr value = cast(copy(output.value), float32);
    const Expr lengths = !output.per_step ? Expr() : output.lengths.defined() ? copy(output.lengths) : added_lengths_;
    file_.add_output(output.name, lengths.defined() ? without_padding(value, lengths) : value);
    const bool is_given = std::ranges::any_of(lengths_, [&](const auto& entry) { return entry.second.is(lengths); });
    if (lengths.defined() && !is_given) file_.add_output(output.name + "_lengths", cast(lengths, int32));
    // Without this, a program would take the likeliest class.
    const Decision decision = DecisionDetails::read(model_.signature).of(output.name);
    if (!decision.threshold) return;
    const Expr found = squeeze(split(value, 2)[decision.positive], -1) >= *decision.threshold;
    const Expr label = cast(decision.positive == 1 ? found : !found, int64);
    file_.add_output(output.name == "output" ? "label" : output.name + "_label",
                     lengths.defined() ? without_padding(label, lengths) : label);
  }

  void add_next_state() {
    for (const auto& [name, value] : sound_state_) file_.add_output("next_" + name, value);
    for (const Update& state : model_.state) file_.add_output("next_" + state_name(state.variable), copy(state.value));
  }

 private:
  Graph& graph() const { return file_.program.graph; }

  /// Whether a model that knows only full rows gives the right values for shorter ones, once padding is cleared.
  bool ignores_later_steps(const Field& field) const {
    const Dim steps = copier_.placeholder(field.name).shape(0);
    return model_.causal && !stream_ && std::ranges::all_of(model_.outputs, [&](const SavedModel::Output& output) {
             return output.per_step && !output.lengths.defined() && output.value.shape(0) == steps;
           });
  }

  void add_field(const Field& field) {
    const Expr placeholder = copier_.placeholder(field.name);
    const Expr x = file_.add_input(field.name, placeholder.dtype(), copier_.shape_of(placeholder));
    const bool has_lengths = field.ragged || field.steps == "steps";
    copier_.bind(placeholder, has_lengths ? without_padding(x, lengths_of(field, x)) : x);
  }

  /// Samples, in place of the frames that the model's own graph takes.
  void add_sound(const Field& field, const SoundFrames& analysis) {
    const Expr x = file_.add_input(field.name, float32, {graph().size("steps"), graph().size("batch"), 1});
    const Dim& batch = x.shape(1);
    const Expr lengths = check_index(file_.add_input(field.lengths_name(), int32, {batch}), x.shape(0) + 1, "a length");
    const Expr samples = without_padding(squeeze(x, 2), lengths);
    SoundFrames::Frames frames;
    if (stream_) {
      SoundFrames::State state{file_.add_input("state.sound.samples", float32, {batch, analysis.window()}),
                               file_.add_input("state.sound.waiting", float32, {batch, 1})};
      frames = analysis.of_stream(samples, lengths, state);
      sound_state_ = {{"state.sound.samples", state.samples}, {"state.sound.waiting", state.waiting}};
    } else {
      frames = analysis.of_recording(samples, lengths);
    }
    const Expr placeholder = copier_.placeholder(field.name);
    std::vector<Expr> steps;
    collect_atoms(placeholder.shape(0), steps);
    copier_.bind(steps.at(0), graph().value_of(frames.values.shape(0)));
    copier_.bind(placeholder, without_padding(frames.values, frames.lengths));
    copier_.bind(copier_.placeholder(field.lengths_name()), frames.lengths);
  }

  /// Such as a count of the steps, which cannot follow rows that take different numbers of them.
  bool rows_share_state() const {
    return stream_ && std::ranges::any_of(model_.state, [](const Update& state) {
             return std::ranges::all_of(state.value.shape(), &Dim::is_constant);
           });
  }

  Expr lengths_of(const Field& field, const Expr& x) {
    Expr& lengths = lengths_[field.lengths_name()];
    if (lengths.defined()) return lengths;
    const Expr given = file_.add_input(field.lengths_name(), int32, {x.shape(1)});
    lengths = check_index(given, x.shape(0) + 1, "a length");
    if (!field.ragged && !model_.decoder && (copier_.end_loops_at(lengths, stream_) || ignores_later_steps(field))) {
      added_lengths_ = lengths;
    } else if (!field.ragged || rows_share_state()) {
      const Expr steps = cast(graph().value_of(x.shape(0)), int32);
      lengths = steps + check_index(given - steps, 1, "this model takes only full rows: a length");
    }
    if (field.ragged) copier_.bind(copier_.placeholder(field.lengths_name()), lengths);
    return lengths;
  }

  const SavedModel& model_;
  bool stream_;
  OnnxInterface& file_;
  ShortRowCopier copier_;
  std::map<std::string, Expr> lengths_;
  /// Lengths that the model's own graph does not take, and that apply to all its sequences.
  Expr added_lengths_;
  /// The next values, by the name of their input.
  std::map<std::string, Expr> sound_state_;
};

void claim(std::set<std::string>& names, const std::string& name) {
  if (names.insert(name).second) return;
  fail<InputError>("the ONNX file would have two inputs or outputs named \"", name,
                   "\"; give that layer or that input another name");
}

/// Such as "memory.keys" and "state.0".
std::string part_name(const DecoderGraph::Part& part) {
  constexpr std::string_view numbered = "state_";
  if (!part.next.defined()) return "memory." + part.name;
  return "state." + part.name.substr(part.name.starts_with(numbered) ? numbered.size() : 0);
}

std::vector<DecoderGraph::Part> parts_of(const DecoderGraph& decoder) {
  std::vector<DecoderGraph::Part> parts = decoder.memory;
  parts.insert(parts.end(), decoder.state.begin(), decoder.state.end());
  return parts;
}

}  // namespace

Expr OnnxInterface::add_input(const std::string& name, DType dtype, const Shape& shape) {
  claim(names, name);
  return program.inputs.emplace_back(program.graph.input(name, dtype, {shape.begin(), shape.end()}));
}

void OnnxInterface::add_output(const std::string& name, const Expr& value) {
  claim(names, name);
  output_names.push_back(name);
  program.results.push_back(value);
}

OnnxInterface predictor_interface(const SavedModel& model, bool stream) {
  OnnxInterface file;
  FedModel fed(model, stream, file);
  for (const SavedModel::Output& output : model.outputs) fed.add_prediction(output);
  if (stream) fed.add_next_state();
  return file;
}

OnnxInterface encoder_interface(const SavedModel& model) {
  OnnxInterface file;
  FedModel fed(model, /*stream=*/false, file);
  for (const DecoderGraph::Part& part : parts_of(model.decoder.value())) {
    file.add_output(part_name(part), fed.copy(part.first));
  }
  return file;
}

OnnxInterface decoder_step_interface(const SavedModel& model) {
  const DecoderGraph& decoder = model.decoder.value();
  OnnxInterface file;
  ModelCopier copier(model, file.program.graph);
  const auto take = [&](const std::string& name, const Expr& given) {
    copier.bind(given, file.add_input(name, given.dtype(), copier.shape_of(given)));
  };
  const auto give = [&](const std::string& name, const Expr& value) {
    file.add_output(name, copier.copy_all({value})[0]);
  };
  take("token", decoder.token);
  for (const DecoderGraph::Part& part : parts_of(decoder)) take(part_name(part), part.given);
  give("log_probabilities", decoder.log_probabilities);
  if (decoder.alignment.defined()) give("alignment", decoder.alignment);
  for (const DecoderGraph::Part& part : decoder.state) give("next_" + part_name(part), part.next);
  return file;
}

}  // namespace gyre
