// Compiles with the real NVRTC, but hands out PTX in place of machine code.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>

#include "driver.hpp"

namespace {

void* real_symbol(const char* name) {
  static void* const library = dlopen(GYRE_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol) {
    std::fprintf(stderr, "The GPU simulator cannot load %s from %s\n", name, GYRE_REAL_NVRTC);
    std::abort();
  }
  return symbol;
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(real_symbol(#name))

// No real version has this minor number, so a disk cache never mixes PTX with machine code.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const nvrtcResult result = REAL(nvrtcVersion)(major, minor);
  *minor = 999;
  return result;
}

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  return REAL(nvrtcCreateProgram)(program, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  gyre::simulator::enter(__func__, [] { ++gyre::simulator::counter("compilations"); });
  // NVRTC's cache is in the driver, which it would load and ask for private functions.
  std::vector<const char*> all(options, options + count);
  all.push_back("--no-cache");
  return REAL(nvrtcCompileProgram)(program, count + 1, all.data());
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return REAL(nvrtcGetProgramLog)(program, log); }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return REAL(nvrtcDestroyProgram)(program); }

// The size stays 0 if the architecture was a virtual one, which gives no machine code.
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = REAL(nvrtcGetCUBINSize)(program, size);
  return result != NVRTC_SUCCESS || *size == 0 ? result : REAL(nvrtcGetPTXSize)(program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  size_t size = 0;
  const nvrtcResult result = nvrtcGetCUBINSize(program, &size);
  return size == 0 ? result : REAL(nvrtcGetPTX)(program, image);
}
