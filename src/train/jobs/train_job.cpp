#include "train/jobs/train_job.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "data/storage/budget.hpp"
#include "data/table_split.hpp"
#include "io/files.hpp"
#include "runtime/cuda_module.hpp"
#include "runtime/quota.hpp"
#include "train/evaluation/baseline.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/jobs/prepared_job.hpp"
#include "train/loop/training_loop.hpp"
#include "train/report/profile.hpp"
#include "train/run_folder/checkpoint.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

std::string data_of_checkpoint(const std::string& path) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) fail<InputError>(path, " is empty");
  return parse_checkpoint(bytes, path).data;
}

/// Ranks that share a machine share out its cores and its GPUs.
Hardware own_part(Hardware hardware, Cluster& cluster) {
  if (cluster.local_size() == 1) return hardware;
  const int cores = own_cores(cluster, allowed_cores(), container_quota());
  if (hardware.threads == 0) hardware.threads = std::min(cores, default_threads());
  if (hardware.device.kind == Device::Kind::cuda)
    hardware.device.index = cluster.local_rank() % cuda_module().gpu_count();
  return hardware;
}

}  // namespace

TrainJobResult run_train_job(const TrainJob& job, const Registry& registry, Cluster& cluster,
                             const Callbacks& callbacks) {
  const JobConfig config = load_config(job.config, registry, callbacks);
  TrainJobResult result;
  result.folder = job.out.empty() ? path_in("runs", std::filesystem::path(job.config.file).stem().string()) : job.out;
  if (cluster.leads()) RunFolder::check(result.folder, job.existing);
  const StepOptions step{.hardware = own_part(job.hardware, cluster), .profile = job.profile};
  announce_gpu(step.hardware.device, callbacks);

  // Only rank 0 need see the folder.
  const bool resumes =
      job.existing == ExistingRun::resume && std::filesystem::exists(path_in(result.folder, run_file::checkpoint));
  std::string resumed =
      resumes && cluster.leads() ? data_of_checkpoint(path_in(result.folder, run_file::checkpoint)) : "";
  cluster.broadcast(resumed);
  const SharedMachine machine(cluster.local_size());
  PreparedJob run(config, registry, callbacks, resumed);
  if (job.is_trial) {
    if (!run.data.valid) fail<InputError>("tune ranks its trials on a validation set. Give data.valid or data.split.");
    run.data.test = nullptr;
  }
  if (callbacks.on_note) std::ranges::for_each(table_summaries(run.data), std::cref(callbacks.on_note));
  std::vector<Function> functions;
  const auto complete_config = [&](const Json& earlier) {
    const JobConfig read(Options(earlier, path_in(result.folder, run_file::checkpoint)), registry);
    read.root.finish();
    return read.filled();
  };
  result.training =
      train({run.network, run.model, run.data, config.settings, cluster, callbacks, step, result.folder, job.existing,
             config.data_dir, complete_config, run.float32_model ? &*run.float32_model : nullptr, job.on_folder_ready},
            &functions);
  if (cluster.leads() && run.data.valid && result.training.reason != StopReason::requested) {
    const Scores& scores = result.training.valid;
    const Baselines baselines = baseline_scores(*run.data.valid, run.model.signature, scores);
    if (const std::string text = baseline_warning(scores, baselines, "the validation split"); !text.empty())
      warn(callbacks, text);
  }
  if (job.profile) result.profile = describe_profile(functions);
  return result;
}

}  // namespace gyre
