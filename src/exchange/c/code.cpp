#include "exchange/c/code.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "exchange/c/text.hpp"

namespace gyre::c {

std::string Constants::add(const Tensor& tensor) {
  return define(type_name(tensor.dtype()), literals(tensor), bytes_of(tensor.dtype()));
}

std::string Constants::add_bytes(const std::vector<std::int8_t>& values) {
  std::vector<std::string> items;
  for (const std::int8_t value : values) items.push_back(std::to_string(value));
  return define("$_word_aligned signed char", items, 1);
}

std::string Constants::define(std::string_view type, const std::vector<std::string>& items,
                              std::int64_t bytes_of_each) {
  const auto [entry, is_new] =
      names_.try_emplace(message("static const ", type, " #[", items.size(), "] = ", braced(items), ";\n\n"),
                         message("$_constant", names_.size()));
  if (is_new) {
    order_.push_back(&entry->first);
    bytes_ += std::ssize(items) * bytes_of_each;
  }
  return entry->second;
}

std::string Constants::definitions() const {
  std::string text;
  for (const std::string* definition : order_) text += replaced(*definition, '#', names_.at(*definition));
  return text;
}

void Code::line(const std::string& text) { statements_ += std::string(2 * depth_, ' ') + text + '\n'; }

void Code::block(const std::string& head, const std::function<void()>& body) {
  line(head.empty() ? "{" : head + " {");
  ++depth_;
  body();
  --depth_;
  line("}");
}

void Code::repeat(std::int64_t count, const std::function<void(const std::string&)>& body) {
  if (count == 1) return body("0");
  const std::string i = message('i', depth_);
  block(message("for (int ", i, " = 0; ", i, " < ", count, "; ++", i, ')'), [&] { body(i); });
}

void Code::for_each(std::string_view pattern, const std::vector<Value>& values) {
  const Value statement = Value::combined(values[0].dtype, values[0].shape, pattern, values);
  if (statement.size() > 0) nest(statement);
}

void Code::nest(const Value& statement) {
  if (statement.size() == 1) return line(element(statement));
  // The outer loop takes as many axes as lie evenly in every buffer.
  const Sizes& shape = statement.shape;
  for (std::size_t joined = shape.size();; --joined) {
    Sizes fewer(shape.begin() + joined - 1, shape.end());
    for (std::size_t axis = 0; axis + 1 < joined; ++axis) fewer[0] *= shape[axis];
    if (const std::optional<Value> flatter = statement.reshaped(fewer)) {
      return repeat(fewer[0], [&](const std::string& i) { nest(flatter->at(0, i)); });
    }
  }
}

std::string Code::element(const Value& value) {
  std::string text;
  auto read = value.reads.begin();
  for (const char character : value.formula) {
    if (character != '@') {
      text += character;
      continue;
    }
    Buffer& buffer = *read->buffer;
    if (buffer.name.empty()) buffer.name = constants_.add(*buffer.constant);
    const bool only_moving = read->offset == 0 && !read->moving.empty();
    text += message(buffer.name, '[',
                    only_moving ? read->moving.substr(0, read->moving.size() - 3) : message(read->moving, read->offset),
                    ']');
    ++read;
  }
  return text;
}

Value Code::allocate(DType dtype, const Sizes& shape) {
  const std::int64_t size = Value{.shape = shape}.size();
  std::shared_ptr<Buffer>* best = nullptr;
  for (std::shared_ptr<Buffer>& buffer : scratch_) {
    const bool fits = buffer.use_count() == 1 && buffer->dtype == dtype && buffer->size >= size;
    if (fits && (best == nullptr || buffer->size < (*best)->size)) best = &buffer;
  }
  if (best == nullptr) {
    best = &scratch_.emplace_back(std::make_shared<Buffer>(Buffer{message('v', scratch_.size()), dtype, size}));
  }
  return Value::in(*best, shape);
}

std::string Code::shorts(std::int64_t count) {
  shorts_ = std::max(shorts_, count);
  return "shorts";
}

Value Code::copy(const Value& value) {
  Value result = allocate(value.dtype, value.shape);
  assign(result, value);
  return result;
}

Value Code::dense(const Value& value) {
  if (value.is_dense()) return value;
  const std::optional<Value> packed = value.repacked();
  return packed ? *packed : copy(value);
}

Value Code::in_scratch(const Value& value) {
  return value.is_stored() && std::ranges::count(scratch_, value.reads[0].buffer) > 0 ? value : copy(value);
}

Value Code::reshaped(const Value& value, const Sizes& shape) {
  const std::optional<Value> view = value.reshaped(shape);
  return view ? *view : *dense(value).reshaped(shape);
}

void Code::require(const Value& valid) {
  can_fault_ = true;
  for_each("fault |= !#;", {valid});
}

std::string Code::text() const {
  std::string declarations = can_fault_ ? "  int fault = 0;\n" : "";
  for (const std::shared_ptr<Buffer>& buffer : scratch_) {
    if (buffer->size == 0) continue;
    declarations += message("  $_scratch ", type_name(buffer->dtype), ' ', buffer->name, '[', buffer->size, "];\n");
  }
  if (shorts_ > 0) declarations += message("  $_scratch $_word_aligned short shorts[", shorts_, "];\n");
  return declarations + statements_;
}

std::int64_t Code::scratch_bytes() const {
  std::int64_t bytes = 2 * shorts_;
  for (const std::shared_ptr<Buffer>& buffer : scratch_) bytes += buffer->size * bytes_of(buffer->dtype);
  return bytes;
}

}  // namespace gyre::c
