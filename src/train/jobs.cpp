#include "train/jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <thread>

#include "core/config.hpp"
#include "core/files.hpp"
#include "core/float64_fields.hpp"
#include "core/graph_state.hpp"
#include "core/message.hpp"
#include "core/option_warnings.hpp"
#include "data/float64_reader.hpp"
#include "data/words.hpp"
#include "model/decode.hpp"
#include "model/float64_model.hpp"
#include "runtime/cuda_module.hpp"
#include "train/baseline.hpp"
#include "train/builtin_readers.hpp"
#include "train/checkpoint.hpp"
#include "train/evaluator.hpp"
#include "train/initial_weights.hpp"
#include "train/report/run_report.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder.hpp"
#include "train/score_warnings.hpp"
#include "train/transcript_fit.hpp"
#include "train/window_scalers.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

DataContext data_context(const std::string& folder, std::uint64_t seed, const Callbacks& callbacks) {
  DataContext context{.data_dir = folder, .seed = seed};
  if (callbacks.on_warning) context.warn = callbacks.on_warning;
  return context;
}

RunConfig load_config(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks) {
  RunConfig config = RunConfig::load(source, registry);
  if (callbacks.on_warning) std::ranges::for_each(warnings_of(config.root), std::cref(callbacks.on_warning));
  return config;
}

void warn(const Callbacks& callbacks, const std::string& text) {
  if (callbacks.on_warning) callbacks.on_warning(text);
}

/// `resumed` is the checksum of the data of the checkpoint that training goes on from, if any.
Dataset load_data(const RunConfig& config, const Registry& registry, const Callbacks& callbacks,
                  const std::string& resumed) {
  DataContext context = data_context(config.data_dir, config.seed, callbacks);
  context.takes_labels = [&](const std::string& target) { return config.network.takes_labels(target); };
  const std::unique_ptr<Reader> reader = registry.make<Reader>(config.data);
  const auto* exact = dynamic_cast<const Float64Reader*>(reader.get());
  const Dataset as_read = exact != nullptr ? exact->load_with(context, /*allows_float64=*/true) : reader->load(context);
  Dataset data = as_read;
  data.signature = with_window_scalers(as_read.signature, config.filled());
  const bool is_plain = !has_float64(data.signature) && data.signature.to_json() == as_read.signature.to_json();
  if (resumed.empty() || is_plain || !data.train || data_checksum(data) == resumed) return data;
  // A run that began in float32, or with the reader's own scalers, goes on so.
  return has_float64(as_read.signature) ? reader->load(context) : as_read;
}

/// The model keeps these, so that `eval` can tell whether its data has changed.
Signature with_split_checksums(const Dataset& data) {
  Signature signature = data.signature;
  if (data.valid) signature.details["split_checksums"]["valid"] = split_checksum(*data.valid);
  if (data.test) signature.details["split_checksums"]["test"] = split_checksum(*data.test);
  return signature;
}

/// The model of a config, with weights that are yet to be set.
SavedModel outline_of(const RunConfig& config, const Signature& signature) {
  const auto graph = std::make_shared<Graph>(config.seed);
  GraphState::of(*graph).is_outline = true;
  const Network network = config.network.build(
      *graph, signature, {.carry_state_if_causal = true, .decoder_step = true, .folder = config.data_dir});
  SavedModel model = saved_model_of(graph, network, signature, config.filled());
  GraphState::of(*graph).is_outline = false;
  return model;
}

/// A config's data, its network for the model file, and the same network built again for training.
struct PreparedRun {
  /// `resumed` is as for `load_data`. With it, no weights are read from files, as the checkpoint will replace them.
  PreparedRun(const RunConfig& config, const Registry& registry, const Callbacks& callbacks,
              const std::string& resumed = {})
      : data(load_data(config, registry, callbacks, resumed)),
        model(outline_of(config, with_split_checksums(data))),
        graph(config.seed),
        network(config.network.build(
            graph, data.signature,
            {.carry_state = data.signature.carry_state, .preload = resumed.empty(), .folder = config.data_dir})) {
    if (has_float64(data.signature)) float32_model = outline_of(config, narrowed(model.signature));
    if (config.init.file && resumed.empty()) {
      config.init.load(path_in(config.data_dir, *config.init.file), network, data.signature, callbacks);
    }
    set_values(model.weights, values_of(variables_of(network, /*only_trainable=*/false)));
    if (const std::string text = window_norm_warning(model.config); !text.empty()) warn(callbacks, text);
    if (float32_model) set_values(float32_model->weights, values_of(model.weights));
    for (const std::shared_ptr<const Split>& split : {data.train, data.valid, data.test}) {
      if (split) check_transcripts_fit(model, *split, callbacks.on_warning);
    }
  }

  Dataset data;
  SavedModel model;
  std::optional<SavedModel> float32_model;
  Graph graph;
  Network network;
};

std::string data_of_checkpoint(const std::string& path) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) fail<InputError>(path, " is empty");
  return parse_checkpoint(bytes, path).data;
}

/// Ranks that share a machine share out its cores and its GPUs.
Hardware own_part(Hardware hardware, const Cluster& cluster) {
  if (cluster.local_size() == 1) return hardware;
  if (hardware.threads == 0) {
    hardware.threads =
        std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / cluster.local_size(), 1, default_threads());
  }
  if (hardware.device.kind == Device::Kind::cuda)
    hardware.device.index = cluster.local_rank() % cuda_module().gpu_count();
  return hardware;
}

/// Throws for a GPU that is not there.
std::string describe_hardware(const Hardware& hardware) {
  const Device& device = hardware.device;
  if (device.kind == Device::Kind::cuda)
    return message("GPU ", device.index, ", ", cuda_module().gpu_name(device.index));
  const int threads = hardware.threads > 0 ? hardware.threads : default_threads();
  return message(threads, threads == 1 ? " thread" : " threads");
}

/// Also finds out that there is none before any data is read.
void announce_gpu(const Device& device, const Callbacks& callbacks) {
  if (device.kind != Device::Kind::cuda) return;
  const std::string name = describe_hardware({device});
  if (callbacks.on_note) callbacks.on_note("computing on " + name);
}

Table time_table(const std::vector<ProfileEntry>& entries, bool by_layer) {
  double total = 0;
  for (const ProfileEntry& entry : entries) total += entry.seconds;
  Table table = by_layer ? Table{{"layer", "seconds", "share"}, {}, 1}
                         : Table{{"layer", "op", "calls", "seconds", "share"}, {}, 2};
  for (const ProfileEntry& entry : entries) {
    std::vector<std::string>& row = table.rows.emplace_back(1, entry.layer.empty() ? "(other)" : entry.layer);
    if (!by_layer) row.insert(row.end(), {entry.op, grouped(entry.calls)});
    row.insert(row.end(), {fmt::format("{:.3f}", entry.seconds),
                           fmt::format("{:.1f}%", total > 0 ? 100 * entry.seconds / total : 0)});
  }
  return table;
}

std::string describe_profile(const std::vector<Function>& functions) {
  std::vector<ProfileEntry> ops;
  std::vector<ProfileEntry> layers;
  std::string schedules;
  for (const Function& function : functions) {
    schedules += function.schedule() + '\n';
    for (const ProfileEntry& entry : function.profile()) {
      ops.push_back(entry);
      auto layer = std::ranges::find(layers, entry.layer, &ProfileEntry::layer);
      if (layer == layers.end()) layer = layers.insert(layer, ProfileEntry{entry.layer});
      layer->seconds += entry.seconds;
    }
  }
  std::ranges::stable_sort(ops, std::greater(), &ProfileEntry::seconds);
  std::ranges::stable_sort(layers, std::greater(), &ProfileEntry::seconds);
  return message("Time by layer\n", time_table(layers, true).text(), "\nTime by op\n", time_table(ops, false).text(),
                 "\nSchedule of a step\n", schedules);
}

std::string describe_field(const Field& field) {
  if (field.is_label() && field.steps == "target_steps") {
    return message(field.name, ": ", grouped(field.width()), " labels, a sequence of them per example\n");
  }
  return message(field.name, ": ", grouped(field.width()), field.is_label() ? " label" : " number",
                 field.width() == 1 ? "" : "s", field.is_label() ? ", one" : "",
                 field.per_step() ? " per step\n" : " per example\n");
}

/// Only a run folder knows where its data was. For a model file on its own, paths start at the current folder.
std::string data_dir_of(const EvalJob& job) {
  if (!job.data_dir.empty()) return job.data_dir;
  const std::string folder = fs::path(model_file_at(job.model)).parent_path().string();
  if (!fs::exists(path_in(folder, run_file::metrics)) || !fs::exists(path_in(folder, run_file::config))) return ".";
  const Json config = read_config(path_in(folder, run_file::config));
  const Json* named = config.find("data_dir");
  return named != nullptr && named->is_string() ? path_in(folder, named->as_string()) : ".";
}

/// A model that was imported, or trained from C++, names no data. It is scored on JSON Lines, or on pairs of
/// recordings, which run in pieces.
void give_data_type(SavedModel& model, const EvalJob& job) {
  if (job.file.empty()) {
    fail<InputError>(job.model, " was not trained from a config, so it has no splits. Name a file to evaluate on: ",
                     "JSON Lines, or a .json list of pairs of recordings.");
  }
  const bool recordings =
      lower_case(job.file).ends_with(".json") && model.causal && model.signature.details.find("channels");
  model.config["data"] = recordings ? Json{{"type", "audio_pair"}} : Json{{"type", "jsonl"}, {"train", "-"}};
  if (recordings) model.signature.carry_state = true;
}

std::shared_ptr<const Split> split_to_evaluate(const EvalJob& job, const SavedModel& model, const Registry& registry,
                                               const Callbacks& callbacks) {
  const Options options =
      Options(Json{{"data", model.config.at("data")}}, job.model).required_typed("data", {}, registry.family<Reader>());
  options.finish();
  const std::unique_ptr<Reader> reader = registry.make<Reader>(options);

  const Json* seed = model.config.find("seed");
  DataContext context = data_context(job.file.empty() ? data_dir_of(job) : job.data_dir,
                                     seed != nullptr ? seed->as<std::uint64_t>() : 0, callbacks);
  context.fitted = &model.signature;
  if (!job.file.empty()) return reader->read(job.file, Reader::Purpose::evaluate, context);

  context.only_split = job.split.empty() ? "valid" : job.split;
  if (callbacks.on_note) callbacks.on_note(message("scoring the ", context.only_split, " split"));
  const Dataset data = reader->load(context);
  std::shared_ptr<const Split> split = context.only_split == "test" ? data.test : data.valid;
  if (!split) {
    fail<InputError>(job.model, " was trained without a \"", context.only_split,
                     "\" split. Name a file to evaluate on, or another --split.");
  }
  const Json* checksums = model.signature.details.find("split_checksums");
  const Json* trained_with = checksums != nullptr ? checksums->find(context.only_split) : nullptr;
  if (trained_with != nullptr && *trained_with != Json(split_checksum(*split))) {
    warn(callbacks, message("the data is not what the model was trained on: its ", context.only_split,
                            " split has changed, and may hold examples that training saw; restore the data, or name a "
                            "file of unseen examples"));
  }
  return split;
}

}  // namespace

TrainJobResult run_train_job(const TrainJob& job, const Registry& registry, Cluster& cluster,
                             const Callbacks& callbacks) {
  const RunConfig config = load_config(job.config, registry, callbacks);
  TrainJobResult result;
  result.folder = job.out.empty() ? path_in("runs", fs::path(job.config.file).stem().string()) : job.out;
  if (cluster.leads()) RunFolder::check(result.folder, job.existing);
  const StepOptions step{.hardware = own_part(job.hardware, cluster), .profile = job.profile};
  announce_gpu(step.hardware.device, callbacks);

  // Only rank 0 need see the folder.
  const bool resumes = job.existing == ExistingRun::resume && fs::exists(path_in(result.folder, run_file::checkpoint));
  std::string resumed =
      resumes && cluster.leads() ? data_of_checkpoint(path_in(result.folder, run_file::checkpoint)) : "";
  cluster.broadcast(resumed);
  const PreparedRun run(config, registry, callbacks, resumed);
  std::vector<Function> functions;
  const auto complete_config = [&](const Json& earlier) {
    const RunConfig read(Options(earlier, path_in(result.folder, run_file::checkpoint)), registry);
    read.root.finish();
    return read.filled();
  };
  result.training =
      train({run.network, run.model, run.data, config.settings, cluster, callbacks, step, result.folder, job.existing,
             config.data_dir, complete_config, run.float32_model ? &*run.float32_model : nullptr},
            &functions);
  if (job.profile) result.profile = describe_profile(functions);
  return result;
}

std::string run_check_job(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks,
                          const Hardware& hardware) {
  const RunConfig config = load_config(source, registry, callbacks);
  const std::string processor = describe_hardware(hardware);
  const PreparedRun run(config, registry, callbacks);
  chosen_metrics(config.settings, run.model, run.data);
  for (const std::string& text : score_warnings(run.model, run.data, config.settings.best_metric))
    warn(callbacks, text);

  Table splits{{"split", run.data.signature.text_unit.empty() ? "examples" : "tokens", "batches"}, {}};
  for (const auto& [name, split] :
       {std::pair{"train", run.data.train}, std::pair{"valid", run.data.valid}, std::pair{"test", run.data.test}}) {
    if (split) splits.rows.push_back({name, grouped(split->examples()), grouped(split->batches())});
  }
  std::string fields;
  for (const Field& field : run.data.signature.inputs) fields += describe_field(field);
  for (const Field& field : run.data.signature.targets) fields += describe_field(field);
  return message(splits.text(), '\n', fields, "\ntraining would use ", processor, "\n\n",
                 describe_classes(run.model, run.data), layer_table(run.network, config.settings).text());
}

std::string run_eval_job(const EvalJob& job, const Registry& registry, const Callbacks& callbacks) {
  SavedModel model = load_float64_model(job.model);
  const bool names_data = model.config.find("data") != nullptr;
  if (!names_data) give_data_type(model, job);
  check_decode_options(job.decoding, std::ranges::max(model.outputs, {}, &SavedModel::Output::decoding).decoding);
  announce_gpu(job.hardware.device, callbacks);
  const Evaluator evaluator(model, metric_names(model, /*usual=*/false), job.hardware, job.decoding);
  const std::shared_ptr<const Split> split =
      split_to_evaluate(job, model, names_data ? registry : with_builtin_readers(), callbacks);
  check_transcripts_fit(model, *split, callbacks.on_warning);
  Cluster alone;
  const Scores scores = evaluator.run(*split, alone);
  const std::string title = !job.file.empty()     ? job.file
                            : job.split == "test" ? "the test split"
                                                  : "the validation split";
  for (const std::string& text : score_warnings(model, *split, title)) warn(callbacks, text);
  if (scores.contains("not_finite")) {
    warn(callbacks, message(grouped(std::llround(scores.at("not_finite"))),
                            " of the predictions are NaN or infinite, and count as wrong"));
  }
  if (const std::string losses = float32_losses(model.signature); !losses.empty()) {
    warn(callbacks, message("this model takes its data as float32, so its scores miss what is finer: ", losses));
  }
  Json result = to_json(scores);
  const Scores baseline = baseline_scores(*split, model.signature, scores);
  if (!baseline.empty()) result["baseline"] = to_json(baseline);
  return result.dump();
}

}  // namespace gyre
