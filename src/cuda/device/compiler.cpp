#include "cuda/device/compiler.hpp"

#include <cuda.h>
#include <nvrtc.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "core/messages/message.hpp"
#include "cuda/device/library.hpp"
#include "io/files.hpp"

namespace gyre::cuda {
namespace {

namespace fs = std::filesystem;

struct Nvrtc {
  Library library{message("libnvrtc.so.", CUDA_VERSION / 1000),
                  message("Install NVRTC of CUDA ", CUDA_VERSION / 1000, ", or add its folder to LD_LIBRARY_PATH.")};

  GYRE_IMPORT(nvrtcVersion);
  GYRE_IMPORT(nvrtcCreateProgram);
  GYRE_IMPORT(nvrtcCompileProgram);
  GYRE_IMPORT(nvrtcGetProgramLogSize);
  GYRE_IMPORT(nvrtcGetProgramLog);
  GYRE_IMPORT(nvrtcGetCUBINSize);
  GYRE_IMPORT(nvrtcGetCUBIN);
  GYRE_IMPORT(nvrtcDestroyProgram);
  GYRE_IMPORT(nvrtcGetErrorString);
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

std::vector<std::string> options_for(int architecture) {
  // No multiply and add are joined unasked: a gradient may compute a value again, and compare it with the first time's.
  return {message("--gpu-architecture=sm_", architecture), "--std=c++17",       "--ftz=true", "--fmad=false",
          "--device-as-default-execution-space",           "--disable-warnings"};
}

std::string compiled(const std::string& source, const std::vector<std::string>& options) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());
  nvrtcProgram program = nullptr;
  nvrtcResult result = api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS)
    result = api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  const bool worked = result == NVRTC_SUCCESS;
  std::size_t size = 0;
  (worked ? api.nvrtcGetCUBINSize : api.nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (worked ? api.nvrtcGetCUBIN : api.nvrtcGetProgramLog)(program, output.data());
  api.nvrtcDestroyProgram(&program);
  if (!worked) fail("NVRTC could not compile a kernel (", api.nvrtcGetErrorString(result), "):\n", output.c_str());
  return output;
}

std::optional<fs::path> cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "gyre/kernels";
  if (home != nullptr && *home == '/') return fs::path(home) / ".cache/gyre/kernels";
  return std::nullopt;
}

/// A cache file is its whole key, this line, and the code. So neither a shared name nor damage gives a wrong kernel.
std::string checksum_line(std::string_view code) {
  return message("// crc32 ", crc32_z(0, reinterpret_cast<const Bytef*>(code.data()), code.size()), "\n");
}

std::optional<std::string> cached(const fs::path& path, const std::string& key) {
  try {
    const std::string contents = read_file(path);
    if (!contents.starts_with(key)) return std::nullopt;
    const std::size_t start = contents.find('\n', key.size()) + 1;
    std::string code = contents.substr(start);
    if (contents.compare(key.size(), start - key.size(), checksum_line(code)) != 0) return std::nullopt;
    return code;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void keep(const fs::path& path, const std::string& contents) {
  std::error_code ignored;
  if (fs::create_directories(path.parent_path(), ignored))
    fs::permissions(path.parent_path(), fs::perms::owner_all, ignored);
  try {
    write_file(path, contents);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without a cache, each start is only slower.
  }
}

}  // namespace

void require_compiler() { nvrtc(); }

std::string machine_code(const std::string& source, int architecture) {
  const std::vector<std::string> options = options_for(architecture);
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return compiled(source, options);

  int major = 0;
  int minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  std::string key = message("// NVRTC ", major, ".", minor);
  for (const std::string& option : options) key += " " + option;
  key += "\n" + source + "\n";
  const fs::path path = *folder / std::to_string(std::hash<std::string>()(key));
  if (std::optional<std::string> code = cached(path, key)) return std::move(*code);
  std::string code = compiled(source, options);
  keep(path, key + checksum_line(code) + code);
  return code;
}

}  // namespace gyre::cuda
