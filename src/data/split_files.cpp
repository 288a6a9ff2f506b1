#include "data/split_files.hpp"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/warn.hpp"
#include "io/memory_files.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches(const std::string& folder, const std::string& pattern) {
  const fs::path literal = fs::path(folder) / pattern;
  if (std::error_code unreadable; fs::exists(literal, unreadable)) return {literal.string()};
  std::string escaped;
  for (const char c : folder)
    escaped += std::string_view("*?[\\").find(c) == std::string_view::npos ? message(c) : message('\\', c);
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob((fs::path(escaped) / pattern).c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  std::ranges::sort(paths);
  return paths;
}

/// "*.[wW][aA][vV]" for "*.wav".
std::string with_extension_in_any_case(const std::string& pattern) {
  const std::size_t dot = pattern.find('.', pattern.find_last_of("/*?]"));
  if (dot == std::string::npos) return pattern;
  std::string result = pattern.substr(0, dot);
  for (const char c : pattern.substr(dot)) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    constexpr char case_bit = 'a' - 'A';
    result += is_letter ? std::string{'[', static_cast<char>(c | case_bit), static_cast<char>(c & ~case_bit), ']'}
                        : std::string{c};
  }
  return result;
}

std::array<std::vector<std::string>, 3> patterns_of(const Options& options) {
  using Paths = std::vector<std::string>;
  return {options.required<Paths>("train", "The training files: a path, a glob, or a list of them."),
          options.optional<Paths>("valid", "The validation files.").value_or(Paths()),
          options.optional<Paths>("test", "The test files.").value_or(Paths())};
}

}  // namespace

SplitFiles::SplitFiles(const Options& options) : SplitFiles(options, patterns_of(options)) {}

SplitFiles::SplitFiles(const Options& options, Patterns patterns)
    : SplitShares(options, "Takes splits from the end of the training files, in their order.", !patterns[valid].empty(),
                  !patterns[test].empty()),
      patterns_(std::move(patterns)) {}

SplitShares::SplitShares(const Options& options, std::string_view help, bool own_valid, bool own_test)
    : options_(options), has_own_files_{true, own_valid, own_test} {
  const Options split = options.section("split", help);
  fractions_[valid] =
      split.get("valid", 0.0, "The share for validation, which comes before that for testing.", fraction());
  fractions_[test] = split.get("test", 0.0, "The share for testing.", fraction());
  for (const Part part : {valid, test}) {
    if (fractions_[part] > 0 && (part == valid ? own_valid : own_test)) {
      split.fail(names[part], message("the ", names[part], " split has files of its own too; keep one of the two"));
    }
  }
  if (fractions_[valid] + fractions_[test] >= 1) split.fail({}, "the shares leave nothing for training");
}

std::vector<SplitShares::Part> SplitShares::parts(const DataContext& context) const {
  std::vector<Part> result;
  for (const Part part : {train, valid, test}) {
    const bool exists = fractions_[part] > 0 || has_own_files_[part];
    if (exists && is_wanted(part, context)) result.push_back(part);
  }
  return result;
}

std::set<SplitShares::Part> SplitShares::origins(const DataContext& context) const {
  std::set<Part> result;
  for (const Part part : parts(context)) result.insert(origin(part));
  return result;
}

std::vector<std::string> required_matches(const Options& options, std::string_view key, const std::string& pattern,
                                          const DataContext& context) {
  if (pattern == "-" || memory_input(pattern)) return {pattern};
  std::vector<std::string> found = matches(context.data_dir, pattern);
  if (found.empty() && has_memory_name(pattern)) {
    options.fail(key,
                 "this data was given from Python, and is in no file; give it again, as train=... does in gyre.train "
                 "and gyre.load, or name a file");
  }
  if (found.empty()) {
    options.fail(key, message("there is no file ", (fs::path(context.data_dir) / pattern).string(),
                              "; paths start at the config's folder, or at --data-dir"));
  }
  return found;
}

void warn_of_other_letter_case(const std::vector<std::string>& patterns, const std::vector<std::string>& taken,
                               const DataContext& context) {
  const std::set<std::string_view> known(taken.begin(), taken.end());
  for (const std::string& pattern : patterns) {
    if (pattern.find_first_of("*?[") == std::string::npos) continue;
    const std::string wider = with_extension_in_any_case(pattern);
    std::vector<std::string> others = matches(context.data_dir, wider);
    std::erase_if(others, [&](const std::string& path) { return known.contains(path) || fs::is_directory(path); });
    if (others.empty()) continue;
    context.warn(message(in_quotes(pattern), " leaves out ", others[0], " for the letter case of its extension (",
                         others.size(), " such files in all); to read them too, write ", Json(wider).dump()));
  }
}

std::vector<std::string> SplitFiles::paths(Part part, const DataContext& context) const {
  std::vector<std::string> result;
  for (const std::string& pattern : patterns_[part]) {
    const std::vector<std::string> found = required_matches(options_, names[part], pattern, context);
    if (fs::is_directory(found.front())) {
      options_.fail(names[part], message(found.front(), " is a folder; name its files with a glob, such as ",
                                         in_quotes((fs::path(pattern) / "*").string())));
    }
    result.insert(result.end(), found.begin(), found.end());
  }
  warn_of_other_letter_case(patterns_[part], result, context);
  return result;
}

std::vector<std::string> SplitFiles::all_paths(const DataContext& context) const {
  DataContext quiet = context;
  quiet.warn = ignore_warning;
  std::vector<std::string> all;
  for (const Part part : origins(context)) std::ranges::move(paths(part, quiet), std::back_inserter(all));
  return all;
}

SplitShares::Range SplitShares::range(Part part, std::size_t count, const std::string& noun) const {
  if (count == 0) options_.fail(names[origin(part)], message("the files hold no ", noun));
  if (origin(part) != train) return {0, count};
  // The margin keeps a share such as 0.7 of 10 from being rounded down to 6.
  const auto before = [&](double share) {
    return static_cast<std::size_t>((1 - share) * static_cast<double>(count) + 1e-6);
  };
  const std::array<std::size_t, 4> cuts = {0, before(fractions_[valid] + fractions_[test]), before(fractions_[test]),
                                           count};
  if (cuts[part] == cuts[part + 1]) {
    options_.fail("split", message("of ", count, ' ', noun, ", none is left for the ", names[part], " split"));
  }
  return {cuts[part], cuts[part + 1]};
}

bool SplitShares::is_wanted(Part part, const DataContext& context) {
  return context.fitted == nullptr || context.only_split.empty() || context.only_split == names[part];
}

std::shared_ptr<const Split>& SplitShares::slot(Dataset& dataset, Part part) {
  if (part == train) return dataset.train;
  return part == valid ? dataset.valid : dataset.test;
}

}  // namespace gyre
