#include "check/samples.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

constexpr std::int32_t longest = 7;

}  // namespace

Tensor random_values(std::mt19937_64& engine, const Sizes& shape) {
  std::uniform_real_distribution<double> distribution(-1, 1);
  Tensor result = Tensor::zeros(float64, shape);
  for (double& value : result.mutable_values<double>()) value = distribution(engine);
  return result;
}

Tensor moved(const Tensor& a, const Tensor& b, double factor) {
  std::vector<double> values = a.to_vector<double>();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += factor * b.values<double>()[i];
  return Tensor::of(a.shape(), values).cast(a.dtype());
}

Tensor part_of(const Tensor& x, int axis, std::int64_t begin, std::int64_t end, double fill) {
  Sizes shape = x.shape();
  std::int64_t outer = 1;
  std::int64_t inner = 1;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) (i < axis ? outer : inner) *= shape[static_cast<std::size_t>(i)];
  }
  const std::int64_t size = std::exchange(shape[static_cast<std::size_t>(axis)], end - begin);
  const std::vector<double> all = x.to_vector<double>();
  std::vector<double> kept;
  for (std::int64_t block = 0; block < outer; ++block) {
    for (std::int64_t i = begin * inner; i < end * inner; ++i) {
      kept.push_back(i < size * inner ? all[static_cast<std::size_t>(block * size * inner + i)] : fill);
    }
  }
  return Tensor::of(shape, kept).cast(x.dtype());
}

void require_close(const Tensor& actual, const Tensor& expected, double tolerance, const std::string& what) {
  if (actual.shape() != expected.shape()) fail(what, " has the shape ", actual.shape(), ", not ", expected.shape());
  const std::vector<double> a = actual.to_vector<double>();
  const std::vector<double> b = expected.to_vector<double>();
  double scale = 1;
  for (const double value : b) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - b[i]) <= tolerance * scale)) fail(what, " has ", a[i], " at element ", i, ", not ", b[i]);
  }
}

Sample::Sample(const CheckOptions& check) : inputs_(check.inputs), steps_(longest), lengths_{4, longest, 0, 1, 6} {
  if (!check.ragged) std::ranges::fill(lengths_, longest);
  std::mt19937_64 engine(check.seed);
  for (const CheckOptions::Input& input : inputs_) {
    Sizes shape = input.shape;
    shape.insert(shape.begin(), std::ssize(lengths_));
    if (input.per_step) shape.insert(shape.begin(), steps_);
    Tensor value = random_values(engine, shape);
    if (input.classes > 0) {
      for (double& label : value.mutable_values<double>()) {
        label = std::floor((label + 1) / 2 * static_cast<double>(input.classes));
      }
      value = value.cast(int32);
    }
    values_.push_back(value);
  }
  fill_padding(0, 0);
}

void Sample::fill_padding(double number, double label) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].per_step) continue;
    std::vector<double> all = values_[i].to_vector<double>();
    const std::size_t width = all.size() / static_cast<std::size_t>(steps_) / lengths_.size();
    for (std::size_t element = 0; element < all.size(); ++element) {
      const std::size_t row = element / width;
      if (std::cmp_less(row / lengths_.size(), lengths_[row % lengths_.size()])) continue;
      all[element] = inputs_[i].classes > 0 ? label : number;
    }
    values_[i] = Tensor::of(values_[i].shape(), all).cast(values_[i].dtype());
  }
}

Sample Sample::chunk(std::int64_t begin, std::int64_t end) const {
  Sample result = *this;
  result.steps_ = end - begin;
  for (std::int32_t& length : result.lengths_) {
    length = static_cast<std::int32_t>(std::clamp<std::int64_t>(length - begin, 0, end - begin));
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].per_step) result.values_[i] = part_of(values_[i], 0, begin, end);
  }
  return result;
}

Sample Sample::row(std::int64_t index) const {
  const std::int32_t length = lengths_[static_cast<std::size_t>(index)];
  Sample result = chunk(0, length);
  result.lengths_ = {length};
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    result.values_[i] = part_of(result.values_[i], inputs_[i].per_step ? 1 : 0, index, index + 1);
  }
  return result;
}

Sample Sample::spoiled(std::int64_t extra) const {
  Sample result = chunk(0, steps_ + extra);
  result.fill_padding(std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<std::int32_t>::max());
  return result;
}

std::vector<Tensor> Sample::arguments(DType dtype, bool with_lengths) const {
  std::vector<Tensor> result;
  result.reserve(values_.size() + 1);
  for (const Tensor& value : values_) result.push_back(is_floating(value.dtype()) ? value.cast(dtype) : value);
  if (with_lengths) result.push_back(Tensor::of(lengths_));
  return result;
}

}  // namespace gyre
