#include <algorithm>
#include <filesystem>

#include "cli/commands.hpp"
#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "data/guess/classifier_plan.hpp"
#include "data/guess/draft.hpp"
#include "data/guess/forecast_plan.hpp"
#include "data/table_split.hpp"
#include "io/config.hpp"
#include "io/files.hpp"
#include "io/memory_files.hpp"
#include "train/jobs/builtin_readers.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Entries = std::vector<Draft::Entry>;

/// The lines of an object, or of a list if the keys are empty.
std::string commented(const Entries& entries, const std::string& indent = "    ") {
  std::string text;
  for (const Draft::Entry& entry : entries) {
    const std::string comment = entry.comment.empty() ? "" : "  // " + entry.comment;
    const char* comma = &entry == &entries.back() ? "" : ",";
    const std::string start =
        message(indent, entry.key.empty() ? "" : Json(entry.key).dump() + ": ", entry.value.dump());
    text += entry.layers.empty() ? message(start, comma, comment, '\n')
                                 : message(start.substr(0, start.size() - 1), R"(, "layers": [)", comment, '\n',
                                           commented(entry.layers, indent + "  "), indent, "]}", comma, '\n');
  }
  return text;
}

std::string loss_for(const Json& data, const Signature& signature) {
  if (data.at("type") == Json("audio_pair")) return "error_to_signal";
  if (data.find("target_unit") != nullptr) return "ctc";
  return signature.targets.at(0).is_label() ? "cross_entropy" : "mse";
}

Entries model_for(const Json& data, const Signature& signature) {
  const bool is_amplifier = data.at("type") == Json("audio_pair");
  const Field& input = signature.inputs.at(0);
  const Field& target = signature.targets.at(0);
  Entries layers;
  const auto add = [&](const char* layer, const char* comment) { layers.push_back({"", Json::parse(layer), comment}); };
  if (input.is_label())
    add(R"({"type": "embedding", "name": "tokens", "size": 32})", "a learned vector for each token");
  if (signature.find("characters") != nullptr) {
    add(R"({"type": "spelling", "inputs": ["characters"], "size": 32})", "another, made from its characters");
    add(R"({"type": "concatenate", "inputs": ["tokens", "spelling"]})", "");
  }
  if (!input.is_label() && input.shape.size() > 1) add(R"({"type": "flatten"})", "");
  if (!input.per_step()) {
    add(R"({"type": "dense", "size": 128, "activation": "relu"})", "");
  } else if (is_amplifier) {
    add(R"({"type": "lstm", "name": "rnn", "size": 16})", "larger is closer, and slower to play");
  } else if (!signature.text_unit.empty()) {
    add(R"({"type": "lstm", "name": "rnn", "size": 128})", R"(for more capacity, raise "size" or add "layers": 2)");
  } else if (target.is_label() && !signature.carry_state) {
    add(R"({"type": "gru", "name": "rnn", "size": 48, "bidirectional": true})", "reads each sequence both ways");
    if (!target.per_step()) add(R"({"type": "pool", "mode": "mean"})", "one vector for the whole sequence");
  } else if (target.per_step()) {
    add(R"({"type": "gru", "name": "rnn", "size": 32})", "an output at each step");
  } else {
    add(R"({"type": "gru", "name": "rnn", "size": 32, "output": "last"})", "keeps only the last step's output");
  }
  if (data.at("type") == Json("sequence_pairs")) {
    add(R"({"type": "decoder", "cell": {"type": "gru", "size": 96}})", "writes the target, attending to the source");
    return layers;
  }
  add(R"({"type": "dense", "name": "head"})", "its size comes from the data");
  if (is_amplifier) {
    // A mono input is added to each channel of the output.
    const std::int64_t input_channels = AudioPairDetails::read(signature).channels.value_or(1);
    Sizes channels;
    for (std::int64_t i = 0; i < target.width(); ++i) channels.push_back(i % input_channels);
    layers.push_back(
        {"", Json{{"type", "skip"}, {"channels", channels}}, "so the network learns only what the amplifier changes"});
  }
  return layers;
}

/// For data that has no rules of its own.
Recipe plain_recipe(const Json& options, const Dataset& data) {
  constexpr std::int64_t usual_updates = 2000;
  return {model_for(options, data.signature),
          {"loss", loss_for(options, data.signature), ""},
          {{"optimizer", Json{{"type", "adam"}, {"learning_rate", 0.005}}, ""},
           {"schedule", "cosine", "the rate falls to 0 by the last epoch"},
           {"clip_norm", 1, "guards against exploding gradients"},
           {"epochs", std::clamp<std::int64_t>(usual_updates / data.train->batches(), 1, 60), "a first, short run"}}};
}

std::string config_text(const Draft& draft, const Recipe& recipe) {
  const Draft::Entry& loss = recipe.loss;
  return message("// A first guess by gyre init. `gyre schema --format markdown` lists every option.\n",
                 "{\n  \"seed\": 1,\n  \"data\": {\n", commented(draft.entries), "  },\n  \"model\": [\n",
                 commented(recipe.model), "  ],\n  \"loss\": ", loss.value.dump(),
                 loss.comment.empty() ? "," : ",  // ", loss.comment, "\n  \"train\": {\n", commented(recipe.train),
                 "  }\n}\n");
}

class Init final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("FILE", file_, "A data file, or a folder of tables or sounds", {.required = true});
    arguments.add("TARGET", target_, "If FILE is what went into an amplifier, the recording of what came out", {});
    arguments.add("-o,--output", output_, "Where to write the config; a file that exists is kept",
                  {.placeholder = "FILE"});
    arguments.add("--set", settings_, "Settle an option of the data, such as data.targets=load",
                  {.placeholder = "PATH=VALUE"});
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    if (!fs::exists(file_) && !memory_input(file_)) fail<InputError>(file_, ": there is no such file or folder");
    if (output_ != "-" && fs::is_regular_file(output_))
      fail<InputError>(output_, " exists; remove it, or name another file");
    Json given{{"data", Json::object()}};
    for (const std::string& setting : settings_) {
      if (!setting.starts_with("data."))
        fail<InputError>("--set ", setting, ": init takes only paths that start with data.");
      apply_setting(given, setting);
    }
    try {
      Draft draft = draft_data(absolute(file_), absolute(target_), given.at("data"));
      // A type that is guessed is a built-in one.
      const Registry registry = given.at("data").find("type") != nullptr ? context.registry : with_builtin_readers();
      const auto [data, recipe] = choose_recipe(draft, given.at("data"), registry, context);
      for (const std::string& text : table_summaries(data)) context.note(text);
      for (const std::string& text : draft.warnings) CommandContext::warn(with_hint(text));
      start_paths_at_config(draft.entries.at(1).value);
      write_file(output_, config_text(draft, recipe));
    } catch (const InputError& error) {
      throw InputError(with_hint(error.what()));
    }
    if (output_ != "-") context.note(message("wrote ", output_, "; look it over, then run: gyre train ", output_));
    return 0;
  }

 private:
  static std::string absolute(const std::string& path) {
    return path.empty() || has_memory_name(path) ? path : fs::absolute(path).lexically_normal().string();
  }

  /// The readers' messages speak of a config, which is yet to be written.
  static std::string with_hint(const std::string& text) {
    return text.find("set \"") == std::string::npos ? text : text + " (here: --set data.OPTION=VALUE)";
  }

  /// Adds the reader's warnings to the draft's.
  static Dataset load(Draft& draft, const Registry& registry) {
    const Options root(Json{{"data", draft.to_json()}}, "gyre init");
    const Options data = root.required_typed("data", "", registry.family<Reader>());
    root.finish();
    DataContext context{.warn = [&](const std::string& text) { draft.warnings.push_back(text); }};
    if (!draft.whole_numbers_are_classes) context.takes_labels = [](const std::string&) { return false; };
    return registry.make<Reader>(data)->load(context);
  }

  /// Tries the fallbacks one by one, and then all of them.
  static Dataset load_or_amend(Draft& draft, const Registry& registry) {
    std::vector<Draft> attempts{draft};
    Draft with_all = draft;
    for (const Draft::Entry& fallback : draft.fallbacks) {
      for (Draft* amended : {&attempts.emplace_back(draft), &with_all}) {
        amended->set(fallback);
        amended->warnings.push_back(message("the data loads only with ", Json(fallback.key).dump(), ": ",
                                            fallback.value.dump(), " (", fallback.comment, ')'));
      }
    }
    for (Draft& attempt : attempts) {
      try {
        Dataset data = load(attempt, registry);
        draft = attempt;
        return data;
      } catch (const InputError&) {
        continue;
      }
    }
    draft = with_all;
    return load(draft, registry);
  }

  /// Forecasts of numbers and small sets of classes have rules of their own, which also amend the draft. The data is
  /// that of the final draft.
  static std::pair<Dataset, Recipe> choose_recipe(Draft& draft, const Json& given, const Registry& registry,
                                                  const CommandContext& context) {
    std::optional<Draft> probe = ForecastPlan::probe(draft, given);
    if (const auto plan = probe ? ForecastPlan::of(load_or_amend(*probe, registry), given) : std::nullopt) {
      plan->amend(draft);
      const Dataset data = load_or_amend(draft, registry);
      return {data, plan->recipe(data)};
    }
    const Dataset data = load_or_amend(draft, registry);
    const std::optional<ClassifierPlan> plan = plan_classifier(data, draft.to_json(), given);
    if (!plan) return {data, plain_recipe(draft.to_json(), data)};
    for (const Draft::Entry& entry : plan->data) draft.set(entry);
    context.note(plan->summary);
    Draft again = draft;  // Its warnings were given already.
    return {load(again, registry), {plan->model, plan->loss, plan->train}};
  }

  /// A path stays absolute unless it lies in or under the config's folder.
  void start_paths_at_config(Json& train) const {
    const auto shorten = [&](Json& path) {
      if (output_ == "-" || !path.is_string()) return;
      const fs::path relative =
          fs::path(path.as_string()).lexically_relative(fs::path(absolute(output_)).parent_path());
      if (!relative.empty() && *relative.begin() != "..") path = relative.string();
    };
    shorten(train);
    if (!train.is_array()) return;
    for (Json& path : (target_.empty() ? train : train.items().at(0)).items()) shorten(path);
  }

  std::string file_;
  std::string target_;
  std::string output_ = "-";
  std::vector<std::string> settings_;
};

}  // namespace

std::shared_ptr<Command> make_init_command() { return std::make_shared<Init>(); }

}  // namespace gyre
