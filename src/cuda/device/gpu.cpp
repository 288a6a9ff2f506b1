#include "cuda/device/gpu.hpp"

#include "core/messages/message.hpp"
#include "cuda/device/compiler.hpp"
#include "cuda/device/driver.hpp"
#include "cuda/device/prelude.hpp"

namespace gyre::cuda {
namespace {

constexpr std::size_t pinned_bytes = 64 << 10;
constexpr std::int64_t largest_portable_cluster = 8;

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "describe itself");
  return value;
}

Properties properties_of(CUdevice device) {
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof(name) - 1, device), "describe itself");
  std::size_t left = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&left, &total), "describe itself");
  return {name,
          10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), static_cast<std::int64_t>(total)};
}

CUstream new_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  return stream;
}

}  // namespace

Gpu& Gpu::numbered(int index) {
  static std::mutex mutex;
  static auto& all = *new std::map<int, std::unique_ptr<Gpu>>;
  const std::scoped_lock lock(mutex);
  if (index < 0 || index >= gpu_count())
    fail<InputError>("There is no GPU ", index, ": this process sees ", gpu_count(), ", numbered from 0.");
  if (!all[index]) all[index].reset(new Gpu(index));
  return *all[index];
}

Gpu::Lock::Lock(Gpu& gpu) : lock_(gpu.mutex_) { check(driver().cuCtxPushCurrent(gpu.context_), "start"); }

Gpu::Lock::~Lock() {
  CUcontext context = nullptr;
  driver().cuCtxPopCurrent(&context);
}

Gpu::Gpu(int index) {
  require_compiler();
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "start");
  check(driver().cuDevicePrimaryCtxRetain(&context_, device), "start");
  const Lock gpu_lock(*this);
  properties_ = properties_of(device);
  properties_.clusters[1] = properties_.multiprocessors;
  if (attribute(device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0) count_clusters();

  staging_ = pool_.take(Queue::staging_bytes);
  blas_workspace_ = pool_.take(Blas::workspace_bytes);
  if (!staging_ || !blas_workspace_) fail_out_of_memory(Blas::workspace_bytes);
  queue_.emplace(new_stream(), staging_->address, blas_workspace_->address);
  copy_stream_ = new_stream();
  void* pinned_memory = nullptr;
  check(driver().cuMemAllocHost(&pinned_memory, pinned_bytes), "pin memory");
  pinned_memory_ = {static_cast<std::byte*>(pinned_memory), pinned_bytes};
}

void Gpu::count_clusters() {
  constexpr std::int64_t largest = 2 * largest_portable_cluster;
  const Kernel probe = kernel("extern \"C\" __global__ void __launch_bounds__(512) kernel() {}\n");
  allow(probe, properties_.shared_bytes, largest);
  for (unsigned size = 2; size <= largest; size *= 2) {
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {size, 1, 1};
    const CUlaunchConfig config{size,    1,        1, 512, 1, 1, static_cast<unsigned>(properties_.shared_bytes),
                                nullptr, &cluster, 1};
    int count = 0;
    if (driver().cuOccupancyMaxActiveClusters(&count, probe, &config) == CUDA_SUCCESS && count > 0)
      properties_.clusters[size] = count;
  }
}

Memory Gpu::allocate(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  if (Memory memory = pool_.take(bytes)) return memory;
  queue_->wait();
  pool_.trim();
  if (Memory memory = pool_.take(bytes)) return memory;
  fail_out_of_memory(bytes);
}

void Gpu::upload_concurrently(Address to, std::span<const std::byte> from) const {
  check(driver().cuMemcpyHtoDAsync(static_cast<CUdeviceptr>(to), from.data(), from.size(), copy_stream_),
        "receive data");
  check(driver().cuStreamSynchronize(copy_stream_), "receive data");
}

Kernel Gpu::kernel(const std::string& definitions, std::string_view text) {
  Kernel& function = kernels_[text.data()][definitions];
  if (function != nullptr) return function;
  const std::string code = machine_code(message(prelude(), "\n", definitions, "\n", text), properties_.architecture);
  CUmodule module = nullptr;
  const CUresult loaded = driver().cuModuleLoadData(&module, code.c_str());
  if (loaded == CUDA_ERROR_OUT_OF_MEMORY) fail_out_of_memory(std::ssize(code));
  check(loaded, "load a kernel");
  check(driver().cuModuleGetFunction(&function, module, "kernel"), "load a kernel");
  return function;
}

void Gpu::allow(Kernel kernel, std::int64_t shared_bytes, std::int64_t cluster) {
  check(driver().cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(shared_bytes)),
        "give a kernel its shared memory");
  if (cluster > largest_portable_cluster)
    check(driver().cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          "allow a large cluster");
}

}  // namespace gyre::cuda
