#include "gyre/core/json.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {

Json::Json() = default;
Json::Json(bool value) : kind_(Kind::boolean), integer_(value ? 1 : 0) {}
Json::Json(std::int64_t value) : kind_(Kind::integer), integer_(value) {}
Json::Json(double value) : kind_(Kind::real), real_(value) {}
Json::Json(std::string value) : kind_(Kind::string), text_(std::move(value)) {}

Json::Json(float value) : kind_(Kind::real) {
  std::array<char, 32> digits{};
  std::from_chars(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr, real_);
}

Json::Json(std::initializer_list<Member> members) : kind_(Kind::object) {
  for (const auto& [key, value] : members) {
    if (find(key) != nullptr) fail<InputError>("duplicate key ", in_quotes(key));
    append(key, value);
  }
}

Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::array(std::vector<Json> items) {
  Json result;
  result.kind_ = Kind::array;
  result.items_ = std::move(items);
  return result;
}

Json Json::object() {
  Json result;
  result.kind_ = Kind::object;
  return result;
}

void Json::require(bool condition, std::string_view expected) const {
  if (!condition) fail<InputError>("expected ", expected, ", not ", excerpt(*this));
}

bool Json::is_integer() const {
  return kind_ == Kind::integer || (kind_ == Kind::real && real_ == std::floor(real_) && std::abs(real_) < 0x1p63);
}

bool Json::as_bool() const {
  require(is_bool(), "true or false");
  return integer_ != 0;
}

std::int64_t Json::as_integer() const {
  require(is_integer(), "a whole number");
  return kind_ == Kind::integer ? integer_ : static_cast<std::int64_t>(real_);
}

double Json::as_number() const {
  require(is_number(), "a number");
  return kind_ == Kind::integer ? static_cast<double>(integer_) : real_;
}

const std::string& Json::as_string() const {
  require(is_string(), "a string");
  return text_;
}

const std::vector<Json>& Json::items() const {
  require(is_array() || is_object(), "a list");
  return items_;
}

std::vector<Json>& Json::items() {
  require(is_array() || is_object(), "a list");
  return items_;
}

const std::vector<std::string>& Json::keys() const {
  require(is_object(), "an object");
  return keys_;
}

const Json* Json::find(std::string_view key) const {
  const auto found = std::ranges::find(keys_, key);
  return found == keys_.end() ? nullptr : &items_[static_cast<std::size_t>(found - keys_.begin())];
}

const Json& Json::at(std::string_view key) const {
  require(is_object(), "an object");
  const Json* found = find(key);
  if (found == nullptr) fail<InputError>("the key ", in_quotes(key), " is missing");
  return *found;
}

Json& Json::operator[](std::string_view key) {
  const auto position = static_cast<std::size_t>(std::ranges::find(keys_, key) - keys_.begin());
  if (position == keys_.size()) append(std::string(key), {});
  return items_[position];
}

void Json::append(std::string key, Json value) {
  if (is_null()) kind_ = Kind::object;
  require(is_object(), "an object");
  keys_.push_back(std::move(key));
  items_.push_back(std::move(value));
}

void Json::erase(std::string_view key) {
  const auto found = std::ranges::find(keys_, key);
  if (found == keys_.end()) return;
  items_.erase(items_.begin() + (found - keys_.begin()));
  keys_.erase(found);
}

void Json::push_back(Json item) {
  if (is_null()) kind_ = Kind::array;
  require(is_array(), "a list");
  items_.push_back(std::move(item));
}

bool Json::operator==(const Json& other) const {
  if (kind_ != other.kind_) return is_number() && other.is_number() && as_number() == other.as_number();
  if (!is_object())
    return integer_ == other.integer_ && real_ == other.real_ && text_ == other.text_ && items_ == other.items_;
  return keys_.size() == other.keys_.size() && std::ranges::all_of(keys_, [&](const std::string& key) {
           const Json* theirs = other.find(key);
           return theirs != nullptr && *theirs == *find(key);
         });
}

}  // namespace gyre
