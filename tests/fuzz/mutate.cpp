#include <array>
#include <limits>
#include <random>

#include "fuzz/targets.hpp"
#include "io/files.hpp"

namespace gyre::fuzz {
namespace {

void collect(Json& json, std::vector<Json*>& values) {
  values.push_back(&json);
  if (!json.is_array() && !json.is_object()) return;
  for (Json& item : json.items()) collect(item, values);
}

/// The objects of all seeds, and one for each option of the config.
const std::vector<Json>& donors() {
  static const Json all = Json::parse(read_file("donors.json"));
  return all.items();
}

class Mutator {
 public:
  Mutator(Json& document, std::uint32_t seed) : random_(seed) { collect(document, values_); }

  void run() {
    Json& value = below(2) == 0 ? *any(values_) : descend();
    if (below(16) == 0) {
      value = below(2) == 0 ? Json(*any(values_)) : any(std::array{Json(), Json::array(), Json::object(), Json("")});
    } else if (value.is_object() && !value.keys().empty()) {
      change_object(value);
    } else if (value.is_array() && !value.items().empty()) {
      change_list(value.items());
    } else if (value.is_number()) {
      change_number(value);
    } else if (value.is_bool()) {
      value = !value.as_bool();
    } else {
      const Json& other = *any(values_);
      value = other.kind() == value.kind() ? Json(other) : any(any(donors()).items());
    }
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  template <class List>
  const typename List::value_type& any(const List& list) {
    return list[below(list.size())];
  }

  /// Gives the small parts of a document as many chances as the large ones.
  Json& descend() {
    Json* value = values_[0];
    for (int depth = 0; (value->is_array() || value->is_object()) && !value->items().empty(); ++depth) {
      if (depth > 1 && below(4) == 0) break;
      value = &value->items()[below(value->items().size())];
    }
    return *value;
  }

  /// Mostly one that starts with the same key, and so is of the same sort.
  const Json& donor_for(const Json& object) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      if (const Json& donor = any(donors()); donor.keys()[0] == object.keys()[0]) return donor;
    }
    return any(donors());
  }

  void change_object(Json& object) {
    const Json& donor = donor_for(object);
    const std::size_t choice = below(4);
    if (choice == 0) {
      object.erase(std::string(any(object.keys())));
    } else if (choice == 1) {
      object = donor;
    } else {
      const std::string& key = any(donor.keys());
      object[key] = donor.at(key);
    }
  }

  void change_list(std::vector<Json>& items) {
    const auto place = items.begin() + static_cast<std::ptrdiff_t>(below(items.size()));
    const std::size_t choice = below(4);
    if (choice == 0) {
      items.erase(place);
    } else if (choice == 1) {
      std::swap(*place, items[below(items.size())]);
    } else {
      const bool borrows = choice == 2 && place->is_object() && !place->keys().empty();
      items.insert(place, Json(borrows ? donor_for(*place) : any(items)));
    }
  }

  void change_number(Json& number) {
    using Limits = std::numeric_limits<std::int64_t>;
    static const std::vector<Json> extremes{-1,        0,         0.5,       1e-30,         1e300,        1LL << 31,
                                            1LL << 32, 1LL << 40, 1LL << 62, Limits::max(), Limits::min()};
    const Json before = number;
    const std::size_t choice = below(4);
    number = choice == 0   ? any(extremes)
             : choice == 1 ? Json(below(8))
                           : Json(before.as_number() + static_cast<double>(below(9)) - 4);
    // A size is stated in several places, which must agree.
    if (below(4) > 0) return;
    for (Json* other : values_) {
      if (other->is_number() && *other == before) *other = number;
    }
  }

  std::mt19937 random_;
  std::vector<Json*> values_;
};

}  // namespace

void mutate(Json& document, std::uint32_t seed) { Mutator(document, seed).run(); }

}  // namespace gyre::fuzz
