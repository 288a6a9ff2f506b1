#include <algorithm>

#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/messages/message.hpp"
#include "core/signature/float64_fields.hpp"
#include "core/signature/series_details.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/c/export.hpp"
#include "exchange/onnx.hpp"
#include "exchange/weights.hpp"
#include "model/file/int8_weights.hpp"

namespace gyre {
namespace {

struct Request {
  const SavedModel& model;
  const std::string& path;
  bool stream;
  std::int64_t steps;
};

struct Format {
  const char* name;
  const char* help;
  /// Writes the file, and gives what to tell the user.
  std::string (*write)(const Request&);
  bool takes_stream = false;
};

bool has_scaler(const std::vector<Field>& fields) {
  return std::ranges::any_of(fields, [](const Field& field) { return !field.scale.empty() || !field.offset.empty(); });
}

std::string report_weights(const Request& request, const char* where_scalers_are) {
  const SavedModel& model = request.model;
  if (has_scaler(model.signature.inputs) || has_scaler(model.signature.targets)) {
    CommandContext::warn(message("these weights work on scaled values; each column's offset and scale are in ",
                                 where_scalers_are, R"(, under "signature")"));
  }
  if (const TransformDetails transform = TransformDetails::read(model.signature); !transform.empty())
    CommandContext::warn(
        message("these weights work on the ", transform.function, " of the targets, taken before any scaling"));
  return message("wrote ", model.weights.size() + model.aliases.size(), " tensors to ", request.path);
}

std::string write_safetensors_format(const Request& request) {
  export_safetensors(request.model, request.path);
  return report_weights(request, "the file's metadata");
}

std::string write_npz_format(const Request& request) {
  export_npz(request.model, request.path);
  return report_weights(request, "the metadata of a safetensors export");
}

std::string write_onnx_format(const Request& request) {
  return export_onnx(request.model, request.path, request.stream);
}

std::string write_c_format(const Request& request) {
  return export_c(request.model, request.path, {.stream = request.stream, .steps = request.steps});
}

template <ExportNotes (*Write)(const SavedModel&, const std::string&)>
std::string write_audio_format(const Request& request) {
  const ExportNotes notes = Write(request.model, request.path);
  for (const std::string& warning : notes.warnings) CommandContext::warn(warning);
  return notes.summary;
}

const std::vector<Format>& formats() {
  static const std::vector<Format> all{
      {"safetensors", "the weights, under PyTorch's names", write_safetensors_format},
      {"npz", "the same, for NumPy", write_npz_format},
      {"onnx", "the whole model, from raw units to raw units", write_onnx_format, true},
      {"c", "a C99 source and its header", write_c_format, true},
      {"rtneural", "RTNeural's JSON", write_audio_format<export_rtneural>},
      {"guitarml", "the JSON of GuitarML's plug-ins", write_audio_format<export_guitarml>},
      {"nam", "an LSTM for Neural Amp Modeler", write_audio_format<export_nam>},
  };
  return all;
}

class Export : public Command {
 public:
  void declare(Arguments& arguments) override {
    std::string help;
    std::vector<std::string> names;
    for (const Format& format : formats()) {
      help += message(help.empty() ? "" : "\n", format.name, ": ", format.help);
      names.emplace_back(format.name);
    }
    add_model_argument(arguments, model_);
    arguments.add("--format", format_, help, {.required = true, .choices = names});
    arguments.add("-o,--output", output_, "The file to write", {.required = true, .placeholder = "FILE"});
    arguments.add_flag("--stream", stream_,
                       "With onnx: makes the state an input and an output. With c: adds a step function");
    arguments.add("--steps", steps_, "With c: the length of the window; by default, that of the training data",
                  {.placeholder = "N"});
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    const Format& format = *std::ranges::find(formats(), format_, &Format::name);
    if (stream_ && !format.takes_stream) {
      fail<InputError>("--stream has no effect with --format ", format_, "; leave it out");
    }
    if (steps_ > 0 && format_ != "c") fail<InputError>("--steps has an effect only with --format c; leave it out");
    check_output_path(output_, {model_file_at(model_)});
    const SavedModel model = load_model(model_);
    if (is_quantized(model) && format_ != "onnx" && format_ != "c") {
      fail<InputError>(model_, ": --format ", format_,
                       " cannot hold int8 products; export the float32 model, or choose onnx or c");
    }
    context.note(format.write({model, output_, stream_, steps_}));
    if (const std::string losses = float32_losses(model.signature); !losses.empty()) {
      CommandContext::warn(message("an export works in float32, and misses what is finer: ", losses,
                                   ". To keep those digits, subtract a constant from the data and train again"));
    }
    return 0;
  }

 private:
  std::string model_;
  std::string format_;
  std::string output_;
  bool stream_ = false;
  std::int64_t steps_ = 0;
};

}  // namespace

std::shared_ptr<Command> make_export_command() { return std::make_shared<Export>(); }

}  // namespace gyre
