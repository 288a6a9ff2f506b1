#include "core/ops/walk.hpp"

#include <cstring>

namespace gyre {
namespace {

template <class Word>
void copy_words(Walk walk, std::byte* to, const std::byte* from) {
  constexpr auto size = static_cast<std::int64_t>(sizeof(Word));
  for (; !walk.done(); walk.next()) {
    std::byte* out = to + walk.offset(0) * size;
    const std::byte* in = from + walk.offset(1) * size;
    const std::int64_t length = walk.length();
    const std::int64_t out_step = walk.stride(0) * size;
    const std::int64_t in_step = walk.stride(1) * size;
    Word first = 0;
    std::memcpy(&first, in, size);
    if (out_step == size && in_step == size) {
      std::memcpy(out, in, static_cast<std::size_t>(length * size));
    } else if (out_step == size && in_step == 0 && first == 0) {
      std::memset(out, 0, static_cast<std::size_t>(length * size));
    } else {
      for (std::int64_t i = 0; i < length; ++i) std::memcpy(out + i * out_step, in + i * in_step, size);
    }
  }
}

}  // namespace

Strides broadcast_strides(std::span<const std::int64_t> shape, std::size_t rank) {
  Strides strides{};
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    const std::int64_t size = shape[shape.size() - back];
    strides[rank - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

Walk::Walk(std::span<const std::int64_t> shape, std::initializer_list<Strides> strides) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    done_ = done_ || shape[axis] == 0;
    if (shape[axis] == 1) continue;
    PerTensor own{};
    bool continues = rank_ > 0;
    for (std::size_t tensor = 0; tensor < strides.size(); ++tensor) {
      own[tensor] = strides.begin()[tensor][axis];
      continues = continues && own[tensor] == strides_[rank_ - 1][tensor] * sizes_[rank_ - 1];
    }
    if (continues) {
      sizes_[rank_ - 1] *= shape[axis];
    } else {
      sizes_[rank_] = shape[axis];
      strides_[rank_++] = own;
    }
  }
}

void Walk::next() {
  for (std::size_t axis = 1; axis < rank_; ++axis) {
    const bool wraps = ++position_[axis] == sizes_[axis];
    const std::int64_t move = wraps ? 1 - sizes_[axis] : 1;
    for (std::size_t tensor = 0; tensor < offsets_.size(); ++tensor) offsets_[tensor] += move * strides_[axis][tensor];
    if (!wraps) return;
    position_[axis] = 0;
  }
  done_ = true;
}

void copy_strided(std::span<const std::int64_t> shape, std::size_t element_size, std::byte* to,
                  const Strides& to_strides, const std::byte* from, const Strides& from_strides) {
  const Walk walk(shape, {to_strides, from_strides});
  if (element_size == 4) return copy_words<std::uint32_t>(walk, to, from);
  if (element_size == 8) return copy_words<std::uint64_t>(walk, to, from);
  copy_words<std::uint8_t>(walk, to, from);
}

}  // namespace gyre
