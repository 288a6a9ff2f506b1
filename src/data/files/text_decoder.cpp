#include "data/files/text_decoder.hpp"

#include <unicode/ucnv.h>

#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/line_ends.hpp"
#include "io/gzip_file.hpp"

namespace gyre {

TextDecoder::TextDecoder(std::string path, const std::string& encoding, LineEnds line_ends)
    : path_(std::move(path)), encoding_(encoding), line_ends_(line_ends), from_(open(encoding)), to_(open("UTF-8")) {}

std::string_view TextDecoder::decode(std::string_view bytes, bool is_last) {
  text_.resize(4 * bytes.size() + 16);
  char* end = text_.data();
  const char* source = bytes.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(to_.get(), from_.get(), &end, end + text_.size(), &source, source + bytes.size(), pivot_.data(),
                 &pivot_source_, &pivot_target_, pivot_.data() + pivot_.size(), 0, is_last ? 1 : 0, &status);
  std::string_view decoded(text_.data(), end);
  if (constexpr std::string_view mark = "\uFEFF"; std::exchange(at_start_, false) && decoded.starts_with(mark))
    decoded.remove_prefix(mark.size());
  std::size_t size = 0;
  for (const char c : decoded) {
    if (c == '\0') refuse();
    const bool ends_pair = std::exchange(after_return_, c == '\r') && c == '\n';
    line_ += !ends_pair && (c == '\r' || c == '\n') ? 1 : 0;
    if (line_ends_ == LineEnds::keep) {
      text_[size++] = c;
    } else if (!ends_pair) {
      text_[size++] = c == '\r' ? '\n' : c;
    }
  }
  if (status > U_ZERO_ERROR) refuse();
  return {text_.data(), size};
}

TextDecoder::Converter TextDecoder::open(const std::string& name) const {
  UErrorCode status = U_ZERO_ERROR;
  Converter converter(ucnv_open(name.c_str(), &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (status > U_ZERO_ERROR) fail<InputError>(path_, ": the \"encoding\" ", in_quotes(name), " is unknown");
  return converter;
}

void TextDecoder::refuse() const {
  fail<InputError>(path_, ':', line_, ": this is not ", encoding_,
                   R"( text; set "encoding", such as to "windows-1252" or "UTF-16")");
}

std::string encoding_option(const Options& options) {
  return options.get("encoding", "UTF-8", R"(Such as "windows-1252" or "UTF-16".)");
}

std::string read_encoded_text(const std::string& path, const std::string& encoding, const Warn& warn) {
  TextDecoder decoder(path, encoding, TextDecoder::LineEnds::keep);
  std::string text;
  read_pieces(path, [&](std::string_view piece) { text += decoder.decode(piece, /*is_last=*/false); });
  text += decoder.decode("", /*is_last=*/true);
  unify_line_ends_of_examples(text, path, warn);
  return text;
}

}  // namespace gyre
