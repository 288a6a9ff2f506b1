#include "train/jobs/prepared_job.hpp"

#include <algorithm>

#include "core/options/option_warnings.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/float64_reader.hpp"
#include "train/class_counts.hpp"
#include "train/evaluation/thresholds.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/jobs/transcript_fit.hpp"
#include "train/jobs/window_scalers.hpp"
#include "train/run_folder/checkpoint.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

Dataset for_resumed_run(Dataset data, const std::string& resumed) {
  for (const std::shared_ptr<const Split>& split : {data.train, data.valid}) {
    if (split) follow_checksum(*split, resumed);
  }
  return data;
}

Dataset load_data(const JobConfig& config, const Registry& registry, const Callbacks& callbacks,
                  const std::string& resumed) {
  DataContext context = data_context(config.data_dir, config.seed, callbacks);
  context.takes_labels = [&](const std::string& target) { return config.network.takes_labels(target); };
  const std::unique_ptr<Reader> reader = registry.make<Reader>(config.data);
  const auto* exact = dynamic_cast<const Float64Reader*>(reader.get());
  const Dataset as_read = for_resumed_run(
      exact != nullptr ? exact->load_with(context, /*allows_float64=*/true) : reader->load(context), resumed);
  Dataset data = as_read;
  data.signature = with_window_scalers(as_read.signature, config.filled());
  const bool is_plain = !has_float64(data.signature) && data.signature.to_json() == as_read.signature.to_json();
  if (resumed.empty() || is_plain || !data.train || data_checksum(data) == resumed) return data;
  // A run that began in float32, or with the reader's own scalers, goes on so.
  return has_float64(as_read.signature) ? for_resumed_run(reader->load(context), resumed) : as_read;
}

Dataset with_class_counts(Dataset data, const JobConfig& config) {
  add_class_counts(data, config.filled());
  return data;
}

/// The model keeps these, so that `eval` can tell whether its data has changed.
Signature with_split_checksums(const Dataset& data) {
  Signature signature = data.signature;
  SplitChecksumDetails checksums;
  if (data.valid) checksums.valid = split_checksum(*data.valid, signature);
  if (data.test) checksums.test = split_checksum(*data.test, signature);
  checksums.write(signature);
  return signature;
}

/// The model of a config, with weights that are yet to be set.
SavedModel model_without_weights(const JobConfig& config, const Signature& signature) {
  const auto graph = std::make_shared<Graph>(config.seed);
  const Network network = config.network.build(
      *graph, signature,
      {.carry_state_if_causal = true, .decoder_step = true, .dry_run = true, .folder = config.data_dir});
  SavedModel model = saved_model_of(graph, network, signature, config.filled());
  add_decisions(model);
  return model;
}

}  // namespace

JobConfig load_config(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks) {
  JobConfig config = JobConfig::load(source, registry);
  if (callbacks.on_warning) std::ranges::for_each(warnings_of(config.root), std::cref(callbacks.on_warning));
  return config;
}

PreparedJob::PreparedJob(const JobConfig& config, const Registry& registry, const Callbacks& callbacks,
                         const std::string& resumed)
    : data(with_class_counts(load_data(config, registry, callbacks, resumed), config)),
      model(model_without_weights(config, with_split_checksums(data))),
      graph(config.seed),
      network(config.network.build(
          graph, data.signature,
          {.carry_state = data.signature.carry_state, .preload = resumed.empty(), .folder = config.data_dir})) {
  if (has_float64(data.signature)) float32_model = model_without_weights(config, narrowed(model.signature));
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

}  // namespace gyre
