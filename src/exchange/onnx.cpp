// A model's inputs, outputs and metadata in ONNX.
#include "exchange/onnx.hpp"

#include <algorithm>

#include "compile/passes.hpp"
#include "core/files.hpp"
#include "core/message.hpp"
#include "core/op.hpp"
#include "core/rows.hpp"
#include "exchange/onnx/short_rows.hpp"
#include "exchange/onnx/translate.hpp"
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

/// The model as a function of the file's inputs.
class Interface {
 public:
  Interface(const SavedModel& model, bool stream) : model_(model), stream_(stream), copier_(model, program.graph) {
    if (const Json* analysis = model.signature.details.find("log_mel")) {
      add_sound(model.signature.inputs[0], SoundFrames(*analysis));
    } else {
      for (const Field& field : model.signature.inputs) add_field(field);
    }
    for (const Update& state : model.state) {
      const Expr stored = state.variable.stored();
      copier_.bind(stored, stream ? add_input(state_name(state.variable), stored.dtype(), copier_.shape_of(stored))
                                  : program.graph.zeros(stored.dtype(), copier_.shape_of(stored)));
    }
    for (const SavedModel::Output& output : model.outputs) add_prediction(output);
    if (!stream) return;
    for (const auto& [name, value] : sound_state_) add_output("next_" + name, value);
    for (const Update& state : model.state) add_output("next_" + state_name(state.variable), copy(state.value));
  }

  Program program;
  std::vector<std::string> output_names;
  std::set<std::string> names;

 private:
  Expr copy(const Expr& x) { return copier_.copy_all({x})[0]; }

  void claim(const std::string& name) {
    if (names.insert(name).second) return;
    fail<InputError>("the ONNX file would have two inputs or outputs named \"", name,
                     "\"; give that layer or that input another name");
  }

  Expr add_input(const std::string& name, DType dtype, const Shape& shape) {
    claim(name);
    return program.inputs.emplace_back(program.graph.input(name, dtype, {shape.begin(), shape.end()}));
  }

  void add_output(const std::string& name, const Expr& value) {
    claim(name);
    output_names.push_back(name);
    program.results.push_back(value);
  }

  /// Whether a model that knows only full rows gives the right values for shorter ones, once padding is cleared.
  bool ignores_later_steps(const Field& field) const {
    const Dim steps = copier_.placeholder(field.name).shape(0);
    return model_.causal && !stream_ && std::ranges::all_of(model_.outputs, [&](const SavedModel::Output& output) {
             return output.per_step && !output.lengths.defined() && output.value.shape(0) == steps;
           });
  }

  void add_field(const Field& field) {
    const Expr placeholder = copier_.placeholder(field.name);
    const Expr x = add_input(field.name, placeholder.dtype(), copier_.shape_of(placeholder));
    const bool has_lengths = field.ragged || field.steps == "steps";
    copier_.bind(placeholder, has_lengths ? without_padding(x, lengths_of(field, x)) : x);
  }

  /// Samples, in place of the frames that the model's own graph takes.
  void add_sound(const Field& field, const SoundFrames& analysis) {
    const Expr x = add_input(field.name, float32, {program.graph.size("steps"), program.graph.size("batch"), 1});
    const Dim& batch = x.shape(1);
    const Expr lengths = check_index(add_input(field.lengths_name(), int32, {batch}), x.shape(0) + 1, "a length");
    const Expr samples = without_padding(squeeze(x, 2), lengths);
    SoundFrames::Frames frames;
    if (stream_) {
      SoundFrames::State state{add_input("state.sound.samples", float32, {batch, analysis.window()}),
                               add_input("state.sound.waiting", float32, {batch, 1})};
      frames = analysis.of_stream(samples, lengths, state);
      sound_state_ = {{"state.sound.samples", state.samples}, {"state.sound.waiting", state.waiting}};
    } else {
      frames = analysis.of_recording(samples, lengths);
    }
    const Expr placeholder = copier_.placeholder(field.name);
    std::vector<Expr> steps;
    collect_atoms(placeholder.shape(0), steps);
    copier_.bind(steps.at(0), program.graph.value_of(frames.values.shape(0)));
    copier_.bind(placeholder, without_padding(frames.values, frames.lengths));
    copier_.bind(copier_.placeholder(field.lengths_name()), frames.lengths);
  }

  Expr lengths_of(const Field& field, const Expr& x) {
    Expr& lengths = lengths_[field.lengths_name()];
    if (lengths.defined()) return lengths;
    const Expr given = add_input(field.lengths_name(), int32, {x.shape(1)});
    lengths = check_index(given, x.shape(0) + 1, "a length");
    if (field.ragged) {
      copier_.bind(copier_.placeholder(field.lengths_name()), lengths);
    } else if (copier_.end_loops_at(lengths, stream_) || ignores_later_steps(field)) {
      added_lengths_ = lengths;
    } else {
      const Expr steps = cast(program.graph.value_of(x.shape(0)), int32);
      lengths = steps + check_index(given - steps, 1, "this model takes only full rows: a length");
    }
    return lengths;
  }

  void add_prediction(const SavedModel::Output& output) {
    const Expr value = cast(copy(output.value), float32);
    const Expr lengths = !output.per_step ? Expr() : output.lengths.defined() ? copy(output.lengths) : added_lengths_;
    add_output(output.name, lengths.defined() ? without_padding(value, lengths) : value);
    const bool is_given = std::ranges::any_of(lengths_, [&](const auto& entry) { return entry.second.is(lengths); });
    if (lengths.defined() && !is_given) add_output(output.name + "_lengths", cast(lengths, int32));
  }

  const SavedModel& model_;
  bool stream_;
  ShortRowCopier copier_;
  std::map<std::string, Expr> lengths_;
  /// Lengths that the model's own graph does not take, and that apply to all its sequences.
  Expr added_lengths_;
  /// The next values, by the name of their input.
  std::map<std::string, Expr> sound_state_;
};

std::map<std::string, std::string> metadata_of(const SavedModel& model) {
  std::map<std::string, std::string> metadata{{"signature", model.signature.to_json().dump()}};
  if (const Json* data = model.config.find("data")) {
    Json options = *data;
    for (const char* files : {"train", "valid", "test"}) options.erase(files);
    metadata["data"] = options.dump();
  }
  for (const Field& field : model.signature.inputs) {
    if (!field.is_label()) continue;
    metadata[field.name == "input" ? "vocabulary" : field.name + ".vocabulary"] = Json(field.labels).dump();
  }
  for (const SavedModel::Output& output : model.outputs) {
    const Field* target = model.signature.find(output.target);
    if (target == nullptr || !target->is_label()) continue;
    metadata[output.name == "output" ? "labels" : output.name + ".labels"] = Json(target->labels).dump();
  }
  return metadata;
}

/// Binds an input, and the named sizes that it is the first to have.
void declare_input(const Expr& input, OnnxBuilder& onnx, OnnxGraph& graph) {
  const std::string& name = input.node()->attributes.text;
  graph.inputs.push_back({name, type_of(input)});
  onnx.bind(input, name);
  for (const Expr& size : input.node()->sizes) {
    const auto axis = std::ranges::find(input.shape(), Dim::of(size));
    if (onnx.is_bound(size) || axis == input.shape().end()) continue;
    onnx.bind(size, onnx.add("Gather", {onnx.add("Shape", {name}), onnx.size(axis - input.shape().begin())}));
  }
}

}  // namespace

void export_onnx(const SavedModel& model, const std::string& path, bool stream) {
  if (stream && !model.causal) {
    fail<InputError>("--stream: ", why_not_causal(model), "; leave --stream out to export it for whole sequences");
  }
  Interface interface(model, stream);
  const Program program = simplify(extract_program(interface.program.inputs, interface.program.results, {}));

  OnnxFile file{.graph = {"model"}, .metadata = metadata_of(model)};
  OnnxBuilder onnx(file, interface.names, model.weights);
  for (const Expr& input : program.inputs) declare_input(input, onnx, file.graph);
  translate_to_onnx(onnx, program.results, root_scope(program.graph));
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    onnx.add_output(onnx(program.results[i]), interface.output_names[i], type_of(program.results[i]));
  }
  write_file(path, onnx_bytes(file));
}

}  // namespace gyre
