#include "io/memory_files.hpp"

#include <utility>

namespace gyre {
namespace {

thread_local MemoryFiles* memory_files = nullptr;

std::string last_name_in(const std::string& path) { return path.substr(path.rfind('/') + 1); }

template <class Contents>
Contents* find_memory_file(std::map<std::string, Contents>& files, const std::string& path) {
  const auto found = files.find(has_memory_name(path) ? last_name_in(path) : path);
  return found == files.end() ? nullptr : &found->second;
}

}  // namespace

MemoryFiles::Scope::Scope(MemoryFiles* files) : outer_(std::exchange(memory_files, files)) {}

MemoryFiles::Scope::~Scope() { memory_files = outer_; }

MemoryFiles* MemoryFiles::current() { return memory_files; }

bool has_memory_name(const std::string& path) {
  const std::string name = last_name_in(path);
  return name.starts_with('<') && name.find(">.") != std::string::npos;
}

std::optional<std::string_view> memory_input(const std::string& path) {
  const std::string_view* bytes = memory_files != nullptr ? find_memory_file(memory_files->inputs, path) : nullptr;
  return bytes != nullptr ? std::optional(*bytes) : std::nullopt;
}

std::string* memory_output(const std::string& path) {
  return memory_files != nullptr ? find_memory_file(memory_files->outputs, path) : nullptr;
}

}  // namespace gyre
