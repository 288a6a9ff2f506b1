#include "cuda/device/driver.hpp"

#include "core/messages/message.hpp"

namespace gyre::cuda {
namespace {

std::string describe(const Driver& api, CUresult result) {
  const char* text = nullptr;
  api.cuGetErrorString(result, &text);
  return text != nullptr ? text : message("error ", static_cast<int>(result));
}

Driver started() {
  Driver api;
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    fail<InputError>("No GPU can be used: ", describe(api, result),
                     ". See what nvidia-smi and CUDA_VISIBLE_DEVICES say, or use the device cpu.");
  }
  int version = 0;
  api.cuDriverGetVersion(&version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail<InputError>("No GPU can be used: the driver is for CUDA ", version / 1000, ", but Gyre was built with CUDA ",
                     CUDA_VERSION / 1000, ". Install a newer driver, or build Gyre with the older toolkit.");
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = started();
  return api;
}

void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail("The GPU failed to ", action, ": ", describe(driver(), result));
}

int gpu_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "be counted");
  return count;
}

}  // namespace gyre::cuda
