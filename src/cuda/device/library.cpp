#include "cuda/device/library.hpp"

#include <dlfcn.h>

#include "core/messages/message.hpp"

namespace gyre::cuda {

Library::Library(const std::string& name, std::string remedy)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)), remedy_(std::move(remedy)) {
  if (handle_ == nullptr) fail<InputError>("No GPU can be used: ", dlerror(), ". ", remedy_);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail<InputError>("No GPU can be used: ", dlerror(), ". ", remedy_);
  return address;
}

}  // namespace gyre::cuda
