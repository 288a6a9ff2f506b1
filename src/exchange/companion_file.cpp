#include "exchange/companion_file.hpp"

#include <filesystem>
#include <fstream>

#include "core/messages/message.hpp"

namespace gyre {

void check_companion_file(const std::string& path, std::string_view mark) {
  constexpr std::streamsize searched_bytes = 64;
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown) || std::filesystem::is_empty(path, unknown)) return;
  std::string start(searched_bytes, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), searched_bytes);
  if (start.find(mark) != std::string::npos) return;
  fail<InputError>(path, ": the export would replace this file, which Gyre did not write; give -o another name, or ",
                   "move this file away");
}

}  // namespace gyre
