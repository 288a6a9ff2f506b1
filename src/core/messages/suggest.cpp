#include "core/messages/suggest.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/messages/message.hpp"
#include "gyre/core/json.hpp"

namespace gyre {
namespace {

struct Synonyms {
  std::string_view name;
  /// In the form that `folded` gives, each between spaces.
  std::string_view words;
};

constexpr Synonyms synonyms[] = {
    {"learning_rate", " lr alpha eta stepsize "},
    {"size",
     " units hiddensize hidden hiddendim numunits outfeatures outputdim embeddingdim outchannels filters dim width "},
    {"layers", " numlayers nlayers depth "},
    {"output", " returnsequences returnsequence "},
    {"reverse", " gobackwards "},
    {"rate", " p dropout prob probability "},
    {"bias", " usebias "},
    {"projection", " projsize "},
    {"activation", " nonlinearity "},
    {"padding_index", " paddingidx maskzero "},
    {"epsilon", " eps "},
    {"epochs", " maxepochs numepochs nepochs nbepoch "},
    {"batch_size", " batch bs minibatch "},
    {"steps", " seqlen seqlength sequencelength timesteps bptt window lookback numsteps "},
    {"clip_norm", " clip gradclip maxgradnorm maxnorm gradientclipval globalclipnorm "},
    {"schedule", " scheduler lrscheduler lrschedule "},
    {"optimizer", " optim opt "},
    {"seed", " randomseed randomstate "},
    {"loss", " criterion objective "},
    {"model", " layers network net architecture "},
    {"data", " dataset "},
    {"train", " training trainer fit path file "},
    {"valid", " val validation dev validationdata "},
    {"split", " validationsplit "},
    {"type", " class classname kind "},
    {"input", " x inputs features "},
    {"target", " y targets label labels output "},
    {"scale", " normalize normalise standardize standardise "},
    {"dense", " linear fc fullyconnected "},
    {"rnn", " simplernn "},
    {"char", " character characters "},
    {"cross_entropy", " crossentropyloss categoricalcrossentropy sparsecategoricalcrossentropy ce nll nllloss "},
    {"binary_cross_entropy", " bce bceloss bcewithlogitsloss "},
    {"mse", " meansquarederror mseloss l2 "},
    {"mae", " meanabsoluteerror l1loss l1 "},
};

/// Without case and separators, so that "batchSize" meets "batch_size".
std::string folded(std::string_view word) {
  std::string result;
  for (const char c : word) {
    if (c != '_' && c != '-' && c != ' ') result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

/// Swapping two neighbours is one edit.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> last = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> before_last = std::exchange(last, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

constexpr std::size_t longest_excerpt = 60;

}  // namespace

std::string nearest_name(std::string_view word, std::span<const std::string> names) {
  if (word.size() > longest_excerpt) return {};
  const std::string key = folded(word);
  for (const std::string& name : names) {
    if (folded(name) == key) return name;
  }
  for (const auto& [name, words] : synonyms) {
    if (words.find(message(' ', key, ' ')) != std::string_view::npos && std::ranges::find(names, name) != names.end()) {
      return std::string(name);
    }
  }
  std::string best;
  std::size_t least = std::min<std::size_t>(3, key.size() / 3) + 1;
  for (const std::string& name : names) {
    if (const std::size_t distance = edit_distance(key, folded(name)); distance < least) {
      least = distance;
      best = name;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, std::span<const std::string> names) {
  if (const std::string nearest = nearest_name(word, names); !nearest.empty()) {
    return message("did you mean ", in_quotes(nearest), '?');
  }
  if (names.empty()) return "none is expected here";
  constexpr std::size_t most_listed = 60;
  std::string text = names.size() == 1 ? "expected " : "expected one of ";
  for (std::size_t i = 0; i < std::min(names.size(), most_listed); ++i) text += (i == 0 ? "" : ", ") + names[i];
  return names.size() > most_listed ? text + ", ..." : text;
}

std::string in_quotes(std::string_view text) { return excerpt(Json(text.substr(0, 2 * longest_excerpt))); }

std::string excerpt(const Json& value) {
  std::string text = value.dump();
  if (text.size() <= longest_excerpt) return text;
  std::size_t end = longest_excerpt;
  while ((static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;  // not inside a character
  return text.substr(0, end) + "...";
}

}  // namespace gyre
