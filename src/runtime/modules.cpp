#include "runtime/modules.hpp"

#include <dlfcn.h>

namespace gyre {

ModuleEntry find_module_entry(const char* file, const char* function) {
  static const char anchor = 0;
  Dl_info library{};
  dladdr(&anchor, &library);
  const std::string own = library.dli_fname;
  const std::size_t slash = own.rfind('/');
  // Open MPI's own plugins look its symbols up globally.
  void* module =
      dlopen(((slash == std::string::npos ? "./" : own.substr(0, slash + 1)) + file).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = module != nullptr ? dlsym(module, function) : nullptr;
  return {address, address != nullptr ? "" : dlerror()};
}

}  // namespace gyre
