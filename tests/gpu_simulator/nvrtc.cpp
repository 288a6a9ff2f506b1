// Compiles with the real NVRTC, but hands out PTX in place of machine code. What `ptxas -v` says of that machine
// code follows the PTX as comments, so that it is cached with it.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstring>
#include <sstream>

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

#define REAL(name) reinterpret_cast<decltype(&(name))>(real_symbol(#name))

std::string text_of(nvrtcProgram program, decltype(&nvrtcGetPTXSize) get_size, decltype(&nvrtcGetPTX) get) {
  size_t size = 0;
  get_size(program, &size);
  std::vector<char> text(size + 1);
  get(program, text.data());
  return text.data();
}

std::string image_of(nvrtcProgram program) {
  std::string image = text_of(program, REAL(nvrtcGetPTXSize), REAL(nvrtcGetPTX));
  std::istringstream log(text_of(program, REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog)));
  for (std::string line; std::getline(log, line);) image += "// " + line + "\n";
  return image;
}

}  // namespace

// No real version has this minor number, so a disk cache never mixes PTX with machine code.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const nvrtcResult result = REAL(nvrtcVersion)(major, minor);
  *minor += 1000;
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
  all.insert(all.end(), {"--no-cache", "--ptxas-options=-v"});
  return REAL(nvrtcCompileProgram)(program, static_cast<int>(all.size()), all.data());
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return REAL(nvrtcGetProgramLog)(program, log); }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return REAL(nvrtcDestroyProgram)(program); }

// The size stays 0 if the architecture was a virtual one, which gives no machine code.
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = REAL(nvrtcGetCUBINSize)(program, size);
  if (result == NVRTC_SUCCESS && *size != 0) *size = image_of(program).size() + 1;
  return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  size_t size = 0;
  const nvrtcResult result = nvrtcGetCUBINSize(program, &size);
  if (size != 0) std::memcpy(image, image_of(program).c_str(), size);
  return result;
}
