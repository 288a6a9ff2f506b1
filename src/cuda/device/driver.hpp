#pragma once

#include <cuda.h>

#include <string_view>

#include "cuda/device/library.hpp"

namespace gyre::cuda {

struct Driver {
  Library library{"libcuda.so.1", "Install a current NVIDIA driver, or use the device cpu."};

  GYRE_IMPORT(cuInit);
  GYRE_IMPORT(cuDriverGetVersion);
  GYRE_IMPORT(cuGetErrorString);
  GYRE_IMPORT(cuDeviceGetCount);
  GYRE_IMPORT(cuDeviceGet);
  GYRE_IMPORT(cuDeviceGetName);
  GYRE_IMPORT(cuDeviceGetAttribute);
  GYRE_IMPORT(cuDevicePrimaryCtxRetain);
  GYRE_IMPORT(cuCtxPushCurrent);
  GYRE_IMPORT(cuCtxPopCurrent);
  GYRE_IMPORT(cuMemAlloc);
  GYRE_IMPORT(cuMemFree);
  GYRE_IMPORT(cuMemGetInfo);
  GYRE_IMPORT(cuMemAllocHost);
  GYRE_IMPORT(cuMemcpyHtoDAsync);
  GYRE_IMPORT(cuMemcpyDtoHAsync);
  GYRE_IMPORT(cuStreamCreate);
  GYRE_IMPORT(cuStreamSynchronize);
  GYRE_IMPORT(cuStreamBeginCapture);
  GYRE_IMPORT(cuStreamEndCapture);
  GYRE_IMPORT(cuGraphInstantiateWithFlags);
  GYRE_IMPORT(cuGraphLaunch);
  GYRE_IMPORT(cuGraphDestroy);
  GYRE_IMPORT(cuGraphExecDestroy);
  GYRE_IMPORT(cuModuleLoadData);
  GYRE_IMPORT(cuModuleGetFunction);
  GYRE_IMPORT(cuFuncSetAttribute);
  GYRE_IMPORT(cuLaunchKernelEx);
  GYRE_IMPORT(cuOccupancyMaxActiveClusters);
};

/// Loaded and started at its first use. Throws `InputError` if there is no driver or no GPU.
const Driver& driver();

/// `action` completes "The GPU failed to".
void check(CUresult result, std::string_view action);

int gpu_count();

}  // namespace gyre::cuda
