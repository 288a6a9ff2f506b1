// The driver's devices, contexts, memory and errors.
#include "driver.hpp"

#include <cstring>
#include <map>
#include <mutex>

struct CUctx_st {
  int device;
};

namespace gyre::simulator {
namespace {

struct State {
  std::mutex lock;
  int devices = -1;
  std::map<int, CUctx_st> contexts;
  std::map<int, Word> used;
  std::map<const char*, Word> pinned;
  std::map<std::string, long long> counters;
};
// Never destroyed, because programs call the driver while they exit.
State& state = *new State;

// These are trivially destructible for the same reason.
thread_local int context_stack[64], context_depth = 0;
thread_local CUresult failure_code = CUDA_SUCCESS;

std::string& details() {
  static auto& by_thread = *new std::map<const void*, std::string>;
  return by_thread[&failure_code];
}

Word capacity() { return setting("GYRE_SIMULATED_MEGABYTES", 81559) << 20; }
Word available() { return capacity() - std::min(capacity(), state.used[current_device()]); }

void check_initialised() { require(state.devices > 0, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded"); }

void check_device(CUdevice device) {
  check_initialised();
  require(device >= 0 && device < state.devices, CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal");
}

int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return multiprocessors();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return 232448;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
      return 1;
    default:
      throw Refusal{CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support attribute " + std::to_string(attribute)};
  }
}

// Whether the host's range is page-locked. One that is so only in part is refused.
bool is_pinned(const void* host, Word size) {
  const auto* start = static_cast<const char*>(host);
  auto block = state.pinned.upper_bound(start);
  if (block == state.pinned.begin()) return false;
  --block;
  const char* end = block->first + block->second;
  if (start >= end) return false;
  require(size <= static_cast<Word>(end - start), CUDA_ERROR_INVALID_VALUE, "out of bounds of pinned memory");
  return true;
}

// Checks a copy, and says whether its host side is pinned.
bool check_copy(const void* host, CUdeviceptr address, Word size, CUstream stream) {
  const bool capturing = is_capturing(stream), pinned = is_pinned(host, size);
  require(host, CUDA_ERROR_INVALID_VALUE, "the host pointer is null");
  find_memory(address, size, current_device());
  require(pinned || !capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a copy of pageable memory during capture");
  return pinned;
}

// A graph may outlive the buffer that it copies.
void check_still_pinned(const void* host, Word size) {
  if (!is_pinned(host, size)) throw Fault{"a copy of pinned memory that was freed"};
}

}  // namespace

long long setting(const char* name, long long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atoll(text) : otherwise;
}

CUresult enter(const char* name, const std::function<void()>& body, CUresult on_fault) {
  const std::lock_guard guard(state.lock);
  const auto fail = [&](CUresult code, const std::string& message) {
    details() = name + (": " + message);
    return failure_code = code;
  };
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return fail(refusal.code, refusal.message);
  } catch (const Fault& fault) {
    return fail(on_fault, fault.message);
  }
}

const std::string& failure_details() {
  const std::lock_guard guard(state.lock);
  return details();
}

long long& counter(const std::string& name) { return state.counters[name]; }
int multiprocessors() { return setting("GYRE_SIMULATED_MULTIPROCESSORS", 132); }

int current_device() {
  check_initialised();
  require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return context_stack[context_depth - 1];
}

}  // namespace gyre::simulator

using namespace gyre::simulator;

long long gyre_simulator_count(const char* what) {
  const std::lock_guard guard(state.lock);
  const std::string name = what;
  for (const char* known :
       {"launches", "graph launches", "captures", "compilations", "allocations", "bytes to device", "bytes to host",
        "bytes to device while busy", "cluster launches", "tf32 products", "instructions"}) {
    if (name == known) return counter(name);
  }
  return name.starts_with("launches on device ") ? counter(name) : -1;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_SUCCESS ? "no error" : error == failure_code ? failure_details().c_str() : "an earlier error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return enter(__func__, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    state.devices = setting("GYRE_SIMULATED_GPUS", 1);
    require(state.devices > 0, CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
  });
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, [&] {
    check_initialised();
    *count = state.devices;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter(__func__, [&] {
    check_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    std::snprintf(name, length, "Simulated H100");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    *value = attribute_value(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter(__func__, [&] {
    check_device(device);
    *context = &(state.contexts[device] = {device});
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter(__func__, [&] {
    require(context, CUDA_ERROR_INVALID_CONTEXT, "the context is null");
    require(context_depth < std::ssize(context_stack), CUDA_ERROR_INVALID_VALUE, "contexts are pushed but not popped");
    context_stack[context_depth++] = context->device;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return enter(__func__, [&] {
    CUcontext current = &state.contexts[current_device()];
    if (context) *context = current;
    --context_depth;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  const auto body = [&] {
    refuse_during_capture();
    require(size > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
    require(size <= available(), CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *address = allocate(size, current_device()).base;
    state.used[current_device()] += size;
    ++counter("allocations");
  };
  return enter(__func__, body, CUDA_ERROR_OUT_OF_MEMORY);
}

CUresult cuMemFree(CUdeviceptr address) {
  return enter(__func__, [&] {
    refuse_during_capture();
    const Memory& memory = find_memory(address, 0, current_device());
    require(memory.base == address, CUDA_ERROR_INVALID_VALUE, "not the start of an allocation");
    drain_device();
    state.used[memory.device] -= memory.size;
    release(address);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return enter(__func__, [&] {
    *free = available();
    *total = capacity();
  });
}

CUresult cuMemAllocHost(void** host, size_t size) {
  return enter(__func__, [&] {
    refuse_during_capture();
    require(size > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
    require(posix_memalign(host, 256, size) == 0, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    std::memset(*host, 0xff, size);
    state.pinned[static_cast<char*>(*host)] = size;
  });
}

CUresult cuMemFreeHost(void* host) {
  return enter(__func__, [&] {
    refuse_during_capture();
    drain_device();
    require(state.pinned.erase(static_cast<char*>(host)), CUDA_ERROR_INVALID_VALUE, "not a pinned allocation");
    std::free(host);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return enter(__func__, [&] {
    const int device = current_device();
    if (size == 0) return;
    const bool pinned = check_copy(from, to, size, stream), was_busy = is_another_stream_busy(stream);
    // Nothing promises that pageable memory has been read when this returns.
    enqueue(stream, [=] {
      if (pinned) check_still_pinned(from, size);
      std::memcpy(find_memory(to, size, device).write(to, size), from, size);
      counter("bytes to device") += size;
      if (was_busy || is_another_stream_busy(stream)) counter("bytes to device while busy") += size;
    });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return enter(__func__, [&] {
    const int device = current_device();
    if (size == 0) return;
    const bool pinned = check_copy(to, from, size, stream);
    if (!pinned) refuse_during_capture();
    enqueue(stream, [=] {
      if (pinned) check_still_pinned(to, size);
      try {
        std::memcpy(to, find_memory(from, size, device).read(from, size), size);
      } catch (const Fault& fault) {
        throw Fault{fault.message + "; in a copy to the host"};
      }
      counter("bytes to host") += size;
    });
    if (!pinned) synchronize(stream);
  });
}
