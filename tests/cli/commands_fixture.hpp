#pragma once

#include <gtest/gtest.h>

#include <sstream>

#include "gyre/cli/command_line.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {

inline std::string source_file(const std::string& name) {
  const char* root = std::getenv("GYRE_SOURCE_DIR");
  if (root == nullptr) throw Error("set GYRE_SOURCE_DIR, as ctest does");
  return read_file(root + ("/" + name));
}

inline std::vector<std::string> code_blocks(const std::string& page, const std::string& language) {
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (std::size_t at = page.find(fence); at != std::string::npos; at = page.find(fence, at)) {
    at += fence.size();
    blocks.push_back(page.substr(at, page.find("```", at) - at));
  }
  return blocks;
}

inline std::vector<std::string> lines(const std::string& text) {
  std::vector<std::string> all;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) all.push_back(line);
  return all;
}

/// Each test runs in a folder of its own.
class Commands : public ::testing::Test {
 protected:
  Commands() { std::filesystem::current_path(scratch.folder()); }
  ~Commands() override { std::filesystem::current_path(outer_); }

  /// Runs a line of words, and returns its exit status.
  int run(const std::string& line) {
    std::vector<std::string> words = {"gyre"};
    std::istringstream in(line);
    for (std::string word; in >> word;) words.push_back(word);
    std::vector<const char*> argv;
    for (const std::string& word : words) argv.push_back(word.c_str());
    ::testing::internal::CaptureStdout();
    ::testing::internal::CaptureStderr();
    const int status = run_command_line(static_cast<int>(argv.size()), argv.data(), registry);
    err = ::testing::internal::GetCapturedStderr();
    out = ::testing::internal::GetCapturedStdout();
    return status;
  }

  /// Its standard output.
  std::string succeed(const std::string& line) {
    EXPECT_EQ(run(line), 0) << line << ": " << err;
    return out;
  }

  void expect_refusal(const std::string& line, const std::string& words) {
    EXPECT_EQ(run(line), 2) << line;
    EXPECT_NE(err.find(words), std::string::npos) << line << ": " << err;
    EXPECT_EQ(out, "") << line;
  }

  void train(const std::string& config) {
    scratch.write("job.json", config);
    EXPECT_EQ(succeed("train job.json --out run --threads 1 --quiet"), "");
    EXPECT_EQ(err, "");
  }

  void follow_the_readme() {
    const std::string readme = source_file("README.md");
    scratch.write("moves.jsonl", code_blocks(readme, "json").at(0));
    scratch.write("moves.json", code_blocks(readme, "json").at(1));
    for (const std::string& line : lines(code_blocks(readme, "sh").at(1)))
      succeed(line.substr(line.find(' ')) + " --threads 1");
  }

  Scratch scratch;
  Registry registry;
  std::string out;
  std::string err;

 private:
  std::filesystem::path outer_ = std::filesystem::current_path();
};

}  // namespace gyre::testing
