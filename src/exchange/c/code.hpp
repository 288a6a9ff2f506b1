#pragma once

#include <functional>
#include <map>
#include <string>

#include "exchange/c/value.hpp"

namespace gyre::c {

/// The constant arrays of a source file. Equal ones are written once.
class Constants {
 public:
  /// Gives the array's name.
  std::string add(const Tensor& tensor);
  /// As `signed char`, from the start of a word.
  std::string add_bytes(const std::vector<std::int8_t>& values);
  std::string definitions() const;
  std::int64_t bytes() const { return bytes_; }

 private:
  std::string define(std::string_view type, const std::vector<std::string>& items, std::int64_t bytes_of_each);

  /// From a definition, with '#' in place of the name, to the name.
  std::map<std::string, std::string> names_;
  std::vector<const std::string*> order_;
  std::int64_t bytes_ = 0;
};

/// The body of a C function, as it is being written.
class Code {
 public:
  explicit Code(Constants& constants) : constants_(constants) {}

  Constants& constants() { return constants_; }

  void line(const std::string& text);
  /// `head { body }`
  void block(const std::string& head, const std::function<void()>& body);
  /// A loop from 0 to `count`. The body is given the counter.
  void repeat(std::int64_t count, const std::function<void(const std::string&)>& body);
  /// A statement for each element of values of one shape. `pattern` has a '#' for each of them, in order.
  void for_each(std::string_view pattern, const std::vector<Value>& values);
  void assign(const Value& to, const Value& from) { for_each("# = #;", {to, from}); }
  /// The C expression of a value with one element.
  std::string element(const Value& value);

  /// Scratch memory, which is used again once no value refers to it.
  Value allocate(DType dtype, const Sizes& shape);
  /// The name of an array of at least `count` shorts, which all statements share.
  std::string shorts(std::int64_t count);
  Value copy(const Value& value);
  /// These give the value itself if it is so already.
  Value stored(const Value& value) { return value.is_stored() || value.reads.empty() ? value : copy(value); }
  Value dense(const Value& value);
  Value in_scratch(const Value& value);
  Value reshaped(const Value& value, const Sizes& shape);

  /// Notes a fault wherever `valid` is false.
  void require(const Value& valid);
  bool can_fault() const { return can_fault_; }

  /// The declarations, then the statements.
  std::string text() const;
  std::int64_t scratch_bytes() const;

 private:
  void nest(const Value& statement);

  Constants& constants_;
  std::vector<std::shared_ptr<Buffer>> scratch_;
  std::int64_t shorts_ = 0;
  std::string statements_;
  std::size_t depth_ = 1;
  bool can_fault_ = false;
};

}  // namespace gyre::c
