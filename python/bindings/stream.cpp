#include "stream.hpp"

#include <cstring>

#include "core/messages/message.hpp"

namespace gyre::python {
namespace {

class Buffer {
 public:
  Buffer(nb::handle object, int flags) : exists_(PyObject_GetBuffer(object.ptr(), &view_, flags) == 0) {
    if (!exists_) PyErr_Clear();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (exists_) PyBuffer_Release(&view_);
  }

  explicit operator bool() const { return exists_; }
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_{};
  bool exists_;
};

}  // namespace

/// With the GIL released, two threads could else be in one stream.
class ArrayStream::Turn {
 public:
  explicit Turn(ArrayStream& stream) : is_busy_(stream.is_busy_) {
    if (is_busy_.exchange(true, std::memory_order_acquire))
      fail("another thread is using this stream; give each thread its own, from model.stream()");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_busy_;
};

ArrayStream::ArrayStream(Stream stream) : stream_(std::move(stream)), input_(input_size()) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  make_array_ = numpy.attr("empty");
  array_size_ = nb::int_(output_size());
  array_type_ = numpy.attr("dtype")("float32");
}

bool ArrayStream::read_input(nb::handle input) {
  const Buffer buffer(input, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  if (!buffer) return false;
  std::string_view format = buffer->format;
  // As NumPy marks an array that is not aligned.
  if (format.starts_with('=')) format.remove_prefix(1);
  if (format != "f" && format != "d") return false;
  if (const Py_ssize_t count = buffer->len / buffer->itemsize; count != std::ssize(input_))
    fail("step: the model takes ", input_.size(), " numbers at each step, but was given ", count);
  const auto* bytes = static_cast<const char*>(buffer->buf);
  if (format == "f") {
    std::copy_n(bytes, buffer->len, reinterpret_cast<char*>(input_.data()));
    return true;
  }
  for (float& number : input_) {
    double exact = 0;
    std::memcpy(&exact, std::exchange(bytes, bytes + sizeof exact), sizeof exact);
    number = static_cast<float>(exact);
  }
  return true;
}

nb::object ArrayStream::step(nb::handle input) {
  const Turn turn(*this);
  if (!read_input(input) && !read_input(nb::module_::import_("gyre._arrays").attr("numbers")(input, "float32", "step")))
    fail("step: the input cannot be read as numbers");
  nb::object output = make_array_(array_size_, array_type_);
  const Buffer buffer(output, PyBUF_WRITABLE);
  if (!buffer) throw std::bad_alloc();
  without_gil([&] { stream_.step(input_, {static_cast<float*>(buffer->buf), output_size()}); });
  return output;
}

void ArrayStream::reset() {
  const Turn turn(*this);
  stream_.reset();
}

nb::bytes ArrayStream::save() {
  const Turn turn(*this);
  const std::vector<std::byte> state = stream_.save();
  return nb::bytes(state.data(), state.size());
}

void ArrayStream::restore(const nb::bytes& state) {
  const Turn turn(*this);
  stream_.restore(std::as_bytes(std::span(view_of(state))));
}

void bind_stream(nb::module_& module) {
  nb::class_<ArrayStream>(module, "Stream",
                          "Runs a causal model one step at a time. `Model.stream` makes one, which may outlive it.")
      .def_prop_ro("input_size", &ArrayStream::input_size, "The numbers of all inputs side by side.")
      .def_prop_ro("output_size", &ArrayStream::output_size, "The numbers of all outputs side by side.")
      .def("step", &ArrayStream::step,
           "Takes `input_size` numbers, of which a token is its position, and gives a new float32 vector.")
      .def("reset", &ArrayStream::reset, "Goes back to before the first step.")
      .def("save", &ArrayStream::save, "The state, for any stream of the same model to go on from.")
      .def("restore", &ArrayStream::restore, "Goes on from a state that `save` gave.");
}

}  // namespace gyre::python
