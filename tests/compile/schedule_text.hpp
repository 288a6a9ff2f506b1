#pragma once

#include <sstream>
#include <string>
#include <vector>

// For reading `Function::schedule`.
namespace gyre::testing {

inline int count(const std::string& text, const std::string& word) {
  int found = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++found;
  return found;
}

/// What each loop does at every step.
inline std::vector<std::string> insides(const std::string& schedule) {
  std::vector<std::string> found;
  std::istringstream lines(schedule);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("inside:") != std::string::npos) found.push_back(line);
  }
  return found;
}

}  // namespace gyre::testing
