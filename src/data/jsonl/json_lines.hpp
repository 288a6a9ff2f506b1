#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "data/examples.hpp"
#include "data/transcripts.hpp"

namespace gyre {

/// The lines of some files that are not blank.
class JsonLines {
 public:
  struct Line {
    std::string_view text;
    const std::string* path = nullptr;
    std::int64_t number = 0;

    std::string location() const;
    /// An object.
    Json parse() const;
    /// The value of `key` in what `parse` gave.
    const Json& value(const Json& object, const std::string& key) const;
  };

  explicit JsonLines(std::vector<std::string> paths);
  JsonLines(const JsonLines&) = delete;
  JsonLines& operator=(const JsonLines&) = delete;

  std::span<const Line> lines() const { return lines_; }

 private:
  std::vector<std::string> paths_;
  std::deque<LargeVector<char>> texts_;
  LargeVector<Line> lines_;
};

/// The label that a string, a boolean or a whole number stands for.
std::string label_text(const Json& value);

/// An example from each line, which holds each field under its name.
Examples read_examples(std::span<const JsonLines::Line> lines, const Signature& signature, Reader::Purpose purpose);

/// What each line holds under `key`: a text, which is cut into `unit`s, or a list of tokens.
std::vector<Transcript> read_transcripts(std::span<const JsonLines::Line> lines, const std::string& key,
                                         const std::string& unit);

/// `Reader::read` for any model whose examples can be written as JSON Lines.
std::shared_ptr<const Split> read_json_lines(const std::string& path, const Signature& signature,
                                             Reader::Purpose purpose, std::int64_t batch_size);

}  // namespace gyre
