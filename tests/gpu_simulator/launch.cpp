// The driver's modules and launches.
#include <cstring>
#include <limits>

#include "driver.hpp"
#include "ptx.hpp"

using namespace gyre::simulator;

struct CUfunc_st {
  Kernel kernel;
  Word most_dynamic_shared;
  long long stack_bytes;
  bool large_clusters = false;
};

struct CUmod_st {
  std::unique_ptr<Module> module;
  std::map<std::string, CUfunction> functions;
};

namespace {

constexpr Word kDefaultShared = 48 << 10, kMostShared = 232448;

auto& modules = *new Handles<CUmod_st>;
auto& functions = *new Handles<CUfunc_st>;

CUfunc_st& checked(CUfunction handle) {
  CUfunc_st& function = functions.at(handle);
  require(function.kernel.module->device == current_device(), CUDA_ERROR_INVALID_HANDLE,
          "the function was loaded on another device");
  return function;
}

// A thread's local memory, which holds spilled registers and arrays that are indexed at run time. It is the largest
// in ptxas's report, which follows the PTX.
long long stack_bytes(const std::string& text) {
  const std::string_view label = " bytes stack frame";
  long long most = 0;
  for (std::size_t at = text.find(label); at != std::string::npos; at = text.find(label, at + 1))
    most = std::max(most, std::atoll(&text[text.rfind(' ', at - 1)]));
  return most;
}

void check_extent(const Extent& extent, const Extent& limits, const char* what) {
  for (int axis = 0; axis < 3; ++axis) {
    if (extent[axis] >= 1 && extent[axis] <= limits[axis]) continue;
    throw Fault{std::string("the ") + what + " has size " + std::to_string(extent[axis]) + " along " + "xyz"[axis]};
  }
}

Launch checked_launch(const CUlaunchConfig& config, const CUfunc_st& function) {
  Launch launch{&function.kernel,
                {config.gridDimX, config.gridDimY, config.gridDimZ},
                {config.blockDimX, config.blockDimY, config.blockDimZ},
                {1, 1, 1},
                config.sharedMemBytes};
  for (unsigned index = 0; index < config.numAttrs; ++index) {
    const CUlaunchAttribute& attribute = config.attrs[index];
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      throw Fault{"the simulator does not support launch attribute " + std::to_string(attribute.id)};
    }
    launch.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z};
  }
  check_extent(launch.grid, {0x7fffffff, 65535, 65535}, "grid");
  check_extent(launch.block, {1024, 1024, 64}, "block");
  require(volume(launch.block) <= std::min<Word>(function.kernel.most_threads, 1024), CUDA_ERROR_INVALID_VALUE,
          "the block has more threads than the kernel's __launch_bounds__, or than 256 without them");
  require(launch.dynamic_shared_bytes <= function.most_dynamic_shared, CUDA_ERROR_INVALID_VALUE,
          "more shared memory than CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES allows");
  if (function.stack_bytes > setting("GYRE_SIMULATED_STACK_BYTES", std::numeric_limits<int>::max())) {
    throw Fault{"ptxas -v reports a stack frame of " + std::to_string(function.stack_bytes) +
                " bytes, which is more than GYRE_SIMULATED_STACK_BYTES"};
  }
  check_extent(launch.cluster, {16, 16, 16}, "cluster");
  require(volume(launch.cluster) <= (function.large_clusters ? 16 : 8), CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "a cluster has at most 8 blocks, or 16 with CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED");
  for (int axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis] % launch.cluster[axis] == 0, CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "the grid is not divisible by the cluster");
  }
  return launch;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto body = [&] {
    refuse_during_capture();
    const auto* text = static_cast<const char*>(image);
    require(text && std::strstr(text, ".address_size 64"), CUDA_ERROR_INVALID_IMAGE, "the image is not PTX");
    *module = modules.add({std::make_unique<Module>(text, current_device())});
  };
  return enter(__func__, body, CUDA_ERROR_INVALID_PTX);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  const auto body = [&] {
    const Module& module = *modules.at(handle).module;
    require(module.device == current_device(), CUDA_ERROR_INVALID_HANDLE, "the module was loaded on another device");
    if (!module.entries.contains(name)) throw Refusal{CUDA_ERROR_NOT_FOUND, std::string("no kernel is named ") + name};
    CUfunction& known = handle->functions[name];
    if (!known) {
      Kernel kernel = module.decode_kernel(name);
      const Word spare = kDefaultShared - std::min(kDefaultShared, kernel.shared_bytes);
      known = functions.add({std::move(kernel), spare, stack_bytes(module.text)});
    }
    *function = known;
  };
  return enter(__func__, body, CUDA_ERROR_INVALID_PTX);
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return enter(__func__, [&] {
    CUfunc_st& function = checked(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      require(value >= 0 && value + function.kernel.shared_bytes <= kMostShared, CUDA_ERROR_INVALID_VALUE,
              "more shared memory than the device has");
      function.most_dynamic_shared = value;
    } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
      function.large_clusters = value != 0;
    } else {
      throw Fault{"the simulator does not support function attribute " + std::to_string(attribute)};
    }
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments, void** extra) {
  return enter(__func__, [&] {
    Launch launch = checked_launch(*config, checked(handle));
    const Kernel& kernel = handle->kernel;
    require(!extra, CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support `extra`");
    require(arguments || kernel.parameters.empty(), CUDA_ERROR_INVALID_VALUE, "the arguments are missing");
    launch.arguments.resize(kernel.parameter_bytes);
    for (const auto& [offset, size] : kernel.parameters) std::memcpy(&launch.arguments[offset], *arguments++, size);
    enqueue(config->hStream, [launch = std::move(launch)] {
      ++counter("launches on device " + std::to_string(launch.kernel->module->device));
      if (volume(launch.cluster) > 1) ++counter("cluster launches");
      counter("instructions") += execute(launch);
    });
    if (!is_capturing(config->hStream)) ++counter("launches");
  });
}

CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  return enter(__func__, [&] {
    require(config->numAttrs > 0, CUDA_ERROR_INVALID_VALUE, "the cluster's size is not given");
    const int size = volume(checked_launch(*config, checked(function)).cluster);
    // A cluster stays within one group of multiprocessors, so larger ones leave more of them unused.
    const int usable = size <= 2 ? 132 : size <= 8 ? 128 : 112;
    *count = std::max(1, usable / size * multiprocessors() / 132);
  });
}
