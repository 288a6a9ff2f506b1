#include "train/jobs/job_messages.hpp"

#include "core/messages/message.hpp"
#include "runtime/cuda_module.hpp"

namespace gyre {

void warn(const Callbacks& callbacks, const std::string& text) {
  if (callbacks.on_warning) callbacks.on_warning(text);
}

DataContext data_context(const std::string& folder, std::uint64_t seed, const Callbacks& callbacks) {
  DataContext context{.data_dir = folder, .seed = seed};
  if (callbacks.on_warning) context.warn = callbacks.on_warning;
  return context;
}

std::string describe_hardware(const Hardware& hardware) {
  const Device& device = hardware.device;
  if (device.kind == Device::Kind::cuda)
    return message("GPU ", device.index, ", ", cuda_module().gpu_name(device.index));
  const int threads = hardware.threads > 0 ? hardware.threads : default_threads();
  return message(threads, threads == 1 ? " thread" : " threads");
}

void announce_gpu(const Device& device, const Callbacks& callbacks) {
  if (device.kind != Device::Kind::cuda) return;
  const std::string name = describe_hardware({device});
  if (callbacks.on_note) callbacks.on_note("computing on " + name);
}

}  // namespace gyre
