#include "exchange/c/export.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/signature/decision_details.hpp"
#include "core/signature/details.hpp"
#include "exchange/c/helpers.hpp"
#include "exchange/c/self_test.hpp"
#include "exchange/c/sound.hpp"
#include "exchange/c/text.hpp"
#include "exchange/companion_file.hpp"
#include "io/files.hpp"
#include "model/prediction_form.hpp"

namespace gyre {
namespace {

using namespace c;

constexpr std::int64_t max_window = 1 << 20;
/// The first words of both files.
constexpr const char* banner = "/* A model exported by Gyre.";
constexpr const char* step_declaration = "void $_step($_state* state, const float* input, float* output)";
constexpr const char* window_declaration = "void $_window(const float* input, float* output)";
constexpr const char* frame_declaration = "void $_frame(const float* samples, float* input)";

/// The one length of all training examples, or 0.
std::int64_t trained_length(const SavedModel& model) {
  if (std::ranges::none_of(model.signature.inputs, &Field::per_step)) return 1;
  const LengthDetails length = LengthDetails::read(model.signature);
  if (length.window) return *length.window;
  if (length.steps) return *length.steps;
  const Json* data = model.config.find("data");
  const Json* steps = data != nullptr ? data->find("steps") : nullptr;
  return steps != nullptr && steps->is_integer() ? steps->as_integer() : 0;
}

std::int64_t total_size(const std::vector<Sizes>& shapes) {
  std::int64_t total = 0;
  for (const Sizes& shape : shapes) total += Value{.shape = shape}.size();
  return total;
}

/// The two files of an export.
class Files {
 public:
  Files(const SavedModel& model, const std::string& stem, bool has_step, std::int64_t window)
      : model_(model), stem_(plain_word(stem)), window_steps_(window) {
    if (stem_[0] < 'A' || stem_[0] == '_') stem_.insert(0, "model_");
    for (const char c : stem_) macro_ += c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c;
    if (has_step) step_ = write_function(model, 1, /*with_state=*/true, constants_);
    if (window > 0) window_ = write_function(model, window, /*with_state=*/false, constants_);
    if (step_) self_test_ += write_self_test(model, *step_, /*is_step=*/true, self_test_bytes_);
    if (window_) self_test_ += write_self_test(model, *window_, /*is_step=*/false, self_test_bytes_);
    if (const std::optional<LogMelDetails> analysis = SoundDetails::read(model.signature).log_mel) {
      frame_ = write_frame(*analysis, constants_);
      self_test_ += frame_->self_test;
      self_test_bytes_ += frame_->self_test_bytes;
    }
  }

  std::string header() const {
    std::string text = message(banner, " Inputs and outputs are in the data's own units.\n\n   ",
                               replaced(memory(), '\n', "\n   "), " */\n#ifndef ", macro_, "_GYRE_H\n#define ", macro_,
                               "_GYRE_H\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n", fields());
    text += sound_declarations();
    if (step_) text += step_declarations();
    if (window_) {
      text += message(
          define("WINDOW_STEPS", window_steps_), define("WINDOW_INPUT_SIZE", total_size(window_->input_shapes)),
          define("WINDOW_OUTPUT_SIZE", total_size(window_->output_shapes)),
          "\n/* Each input is a row per step, oldest first. Several inputs or outputs lie one after another. */\n",
          window_declaration, ";\n\n");
    }
    text +=
        message("/* Returns 0 if this build computes what Gyre does. Defining ", macro_,
                "_NO_SELF_TEST leaves it out. */\nint $_self_test(void);\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return replaced(text, '$', stem_);
  }

  std::string source(const std::string& header_name) const {
    std::string code = frame_ ? message(frame_declaration, " {\n", frame_->text, "}\n\n") : "";
    if (step_) {
      code += "void $_reset($_state* state) {\n";
      for (const Buffer& part : step_->state)
        code += message("  for (int i = 0; i < ", part.size, "; ++i) state->", part.name, "[i] = 0;\n");
      if (step_->state.empty()) code += "  state->unused = 0;\n";
      code += message("}\n\n", step_declaration, " {\n", step_->text, "}\n\n");
    }
    if (window_) code += message(window_declaration, " {\n", window_->text, "}\n\n");
    code.insert(0, constants_.definitions());
    const std::string text = message(
        "#include <math.h>\n\n#ifdef ", macro_,
        "_STATIC_SCRATCH\n#define $_scratch static\n#else\n#define $_scratch\n#endif\n\n", helpers_for(code), code,
        "#ifndef ", macro_, "_NO_SELF_TEST\nint $_self_test(void) {\n", self_test_, "  return 0;\n}\n#endif\n");
    return message(banner, " */\n#include \"", header_name, "\"\n\n", replaced(text, '$', stem_));
  }

  std::string memory() const {
    std::string text = message("flash: ", constants_.bytes(), " bytes of weights and ", self_test_bytes_,
                               " for the self-test, beside the code");
    if (step_) {
      std::int64_t state_bytes = 0;
      for (const Buffer& part : step_->state) state_bytes += part.size * bytes_of(part.dtype);
      text += message("\nRAM for ", stem_, "_step: ", state_bytes, " bytes of state and ", step_->scratch_bytes,
                      " of scratch");
    }
    if (window_) text += message("\nRAM for ", stem_, "_window: ", window_->scratch_bytes, " bytes of scratch");
    if (frame_) text += message("\nRAM for ", stem_, "_frame: ", frame_->scratch_bytes, " bytes of scratch");
    return message(text, "\nscratch is on the stack, unless ", macro_, "_STATIC_SCRATCH is defined");
  }

 private:
  std::string define(const std::string& name, const MessagePart& value) const {
    return message("#define ", macro_, '_', name, ' ', value.text, '\n');
  }

  std::string define_list(const std::string& name, const std::vector<std::string>& texts) const {
    if (texts.empty()) return {};
    std::vector<std::string> items;
    for (const std::string& text : texts) items.push_back(string_literal(text));
    return define(name + "_COUNT", items.size()) + define(name + "S", braced(items, " \\\n    "));
  }

  /// `shape` is of one call of a function.
  std::string describe(const std::string& kind, std::size_t index, std::size_t count, const std::string& name,
                       bool per_step, const Sizes& shape, const Field* field) const {
    const std::string prefix = count == 1 ? kind : message(kind, index);
    const std::int64_t size = Value{.shape = {shape.begin() + (per_step ? 1 : 0), shape.end()}}.size();
    std::string text = define(prefix + "_NAME", string_literal(name)) + define(prefix + "_PER_STEP", per_step ? 1 : 0) +
                       define(prefix + "_SIZE", size);
    if (field != nullptr) {
      text += define_list(prefix + "_COLUMN", field->columns) + define_list(prefix + "_LABEL", field->labels);
    }
    return text + '\n';
  }

  /// Empty for an output without a threshold.
  std::string describe_threshold(std::size_t index) const {
    const Decision decision = DecisionDetails::read(model_.signature).of(model_.outputs[index].name);
    if (!decision.threshold) return {};
    const std::string prefix = model_.outputs.size() == 1 ? "OUTPUT" : message("OUTPUT", index);
    return message(
        "/* The position of the label, given the two probabilities. It need not be the likelier one. */\n",
        define(prefix + "_THRESHOLD", message("((float)", Json(*decision.threshold).dump(), ')')),
        define(prefix + "_DECIDE(p)", message("((p)[", decision.positive, "] >= ", macro_, '_', prefix, "_THRESHOLD ? ",
                                              decision.positive, " : ", 1 - decision.positive, ')')),
        '\n');
  }

  std::string fields() const {
    const FunctionBody& function = step_ ? *step_ : *window_;
    const std::vector<Field>& inputs = model_.signature.inputs;
    std::string text =
        R"(/* Sizes count the floats of one step. An input with labels is the label's position; any other number there makes
   the output NaN and leaves the state as it was. An output with labels holds their probabilities, or only the second's
   if it is one number. */
)";
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      text += describe("INPUT", i, inputs.size(), inputs[i].name, inputs[i].per_step(), function.input_shapes[i],
                       &inputs[i]);
    }
    for (std::size_t i = 0; i < model_.outputs.size(); ++i) {
      const SavedModel::Output& output = model_.outputs[i];
      if (output.decoding == "ctc")
        text += "/* For the text, take each step's likeliest label, merge equal neighbours, and drop label 0. */\n";
      text += describe("OUTPUT", i, model_.outputs.size(), output.name, output.per_step, function.output_shapes[i],
                       model_.signature.find(output.target));
      text += describe_threshold(i);
      text += describe_levels(i);
    }
    return text;
  }

  std::string describe_levels(std::size_t output) const {
    std::vector<std::string> levels;
    for (const double level : PredictionForm(model_.config, output).block_levels())
      levels.push_back(Json(level).dump());
    if (levels.empty()) return {};
    const std::string name = model_.outputs.size() == 1 ? "OUTPUT_QUANTILE" : message("OUTPUT", output, "_QUANTILE");
    return message("/* The output has all its columns for the first of these quantiles, then for the next. */\n",
                   define(name + "_COUNT", levels.size()), define(name + "S", braced(levels, " \\\n    ")), '\n');
  }

  std::string sound_declarations() const {
    const SoundDetails sound = SoundDetails::read(model_.signature);
    if (!sound.sample_rate) return {};
    const std::string text = define("SAMPLE_RATE", *sound.sample_rate);
    if (!sound.log_mel) return text + '\n';
    return message(
        text, define("FRAME_SAMPLES", sound.log_mel->window), define("FRAME_HOP", sound.log_mel->hop),
        "\n/* Makes one step's input of FRAME_SAMPLES samples from -1 to 1. The next begins FRAME_HOP later. */\n",
        frame_declaration, ";\n\n");
  }

  std::string step_declarations() const {
    std::string text;
    if (step_->input_shapes.size() > 1) text += define("INPUT_SIZE", total_size(step_->input_shapes));
    if (step_->output_shapes.size() > 1) text += define("OUTPUT_SIZE", total_size(step_->output_shapes));
    text += text.empty() ? "typedef struct {\n" : "\ntypedef struct {\n";
    for (std::size_t i = 0; i < step_->state.size(); ++i) {
      const Buffer& part = step_->state[i];
      text += message("  ", type_name(part.dtype), ' ', part.name, '[', part.size, "]; /* ",
                      plain_word(model_.state[i].variable.name()), " */\n");
    }
    if (step_->state.empty()) text += "  char unused;\n";
    return message(
        text, "} $_state;\n\n/* Call it before the first step of each sequence. */\nvoid $_reset($_state* state);\n",
        "/* Several inputs or outputs lie side by side. The output may be written over the input. */\n",
        step_declaration, ";\n\n");
  }

  const SavedModel& model_;
  std::string stem_;
  std::string macro_;
  std::int64_t window_steps_;
  Constants constants_;
  std::optional<FunctionBody> step_;
  std::optional<FunctionBody> window_;
  std::optional<FrameBody> frame_;
  std::string self_test_;
  std::int64_t self_test_bytes_ = 0;
};

}  // namespace

std::string export_c(const SavedModel& model, const std::string& path, const CExportOptions& options) {
  if (model.decoder) fail<InputError>("a model with a decoder cannot be exported as C; use --format onnx");
  std::filesystem::path header_path(path);
  const std::string stem = header_path.stem().string();
  if (header_path.extension() != ".c")
    fail<InputError>(path, ": name a file that ends in .c; its header goes beside it");
  if (std::ranges::any_of(stem, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\' || c == '?'; })) {
    fail<InputError>(path,
                     ": C cannot include a header of this name; leave out quotes, backslashes and question marks");
  }
  if (options.stream && !model.causal) fail<InputError>("--stream: ", why_not_causal(model), "; leave it out");
  const bool runs_on = model.causal && !LengthDetails::read(model.signature).window;
  // Programs rely on the window function of a model whose layers do not say that they are causal.
  const bool step_is_enough =
      runs_on && model.says_causal &&
      (model.signature.carry_state || std::ranges::all_of(model.outputs, &SavedModel::Output::per_step));
  const std::int64_t window = options.steps > 0 || step_is_enough ? options.steps : trained_length(model);
  if (window > max_window) fail<InputError>("a window may have ", max_window, " steps, not ", window);
  if (window == 0 && !model.causal) {
    fail<InputError>(why_not_causal(model), ", and C needs its length in advance; give it with --steps");
  }
  check_companion_file(header_path.replace_extension(".h").string(), banner);

  const Files files(model, stem, runs_on || options.stream, window);
  OutputFile header(header_path.string());
  OutputFile source(path);
  header.write(files.header());
  source.write(files.source(stem + ".h"));
  source.commit();
  header.commit();
  return message("wrote ", path, " and ", header_path.string(), '\n', files.memory());
}

}  // namespace gyre
