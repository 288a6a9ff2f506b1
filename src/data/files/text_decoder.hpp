#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "data/warn.hpp"
#include "gyre/core/options.hpp"

struct UConverter;

namespace gyre {

/// Turns pieces of a file into UTF-8.
class TextDecoder {
 public:
  /// Whether each CR LF and each CR becomes "\n".
  enum class LineEnds : std::uint8_t { unify, keep };

  TextDecoder(std::string path, const std::string& encoding, LineEnds line_ends = LineEnds::unify);

  /// The result is valid until the next call.
  std::string_view decode(std::string_view bytes, bool is_last);

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

  Converter open(const std::string& name) const;
  [[noreturn]] void refuse() const;

  std::string path_;
  std::string encoding_;
  LineEnds line_ends_;
  Converter from_;
  Converter to_;
  std::array<char16_t, 1024> pivot_{};
  char16_t* pivot_source_ = pivot_.data();
  char16_t* pivot_target_ = pivot_.data();
  std::string text_;
  std::int64_t line_ = 1;
  bool at_start_ = true;
  bool after_return_ = false;
};

/// Reads the option "encoding".
std::string encoding_option(const Options& options);

/// As `read_example_lines`, for a file in the encoding that this option gave.
std::string read_encoded_text(const std::string& path, const std::string& encoding, const Warn& warn);

}  // namespace gyre
