#include "train/output_columns.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"

namespace gyre {

OutputColumns::OutputColumns(const Model& model, std::size_t index, const Tensor& sample, std::int64_t horizon)
    : output_(model.outputs()[index]), form_(model.config(), index), horizon_(horizon) {
  for (std::size_t axis = output_.per_step ? 2 : 1; axis < sample.shape().size(); ++axis)
    width_ *= sample.shape()[axis];
  const Field* target = model.signature().find(output_.target);
  const std::vector<std::string> named = ForecastDetails::read(model.signature()).targets;
  std::vector<std::string> targets = named.empty() ? std::vector{output_.name} : named;
  if (target != nullptr && target->is_label()) {
    labels_ = target->labels;
    decision_ = DecisionDetails::read(model.signature()).of(output_.name);
    const bool is_anonymous = named.empty() && model.outputs().size() <= 1;
    names_.emplace_back(is_anonymous ? "label" : targets.at(0));
    // One number for two labels is the probability of the second.
    for (const std::string& label : std::span(labels_).last(std::min<std::size_t>(width_, labels_.size())))
      names_.push_back(message(names_[0], '=', label));
    fits_ = is_floating(sample.dtype()) && horizon_ == 1 && std::ssize(names_) - 1 == width_;
    return;
  }
  const std::int64_t count = target != nullptr && width_ % target->width() == 0 ? target->width() : width_;
  if (named.empty() && count > 1) {
    targets.clear();
    for (std::int64_t i = 0; i < count; ++i) targets.push_back(message(output_.name, '_', i + 1));
  }
  targets_ = std::ssize(targets);
  for (const std::string& ending : form_.endings(width_ / count)) {
    for (const std::string& name : targets) names_.push_back(name + ending);
  }
  fits_ = is_floating(sample.dtype()) && targets_ * horizon_ == count &&
          (form_.added_levels().empty() || width_ == form_.blocks() * count);
}

template <class T>
bool OutputColumns::add_item(std::span<const T> item, std::int64_t ahead, std::vector<Json>& cells) const {
  const bool finite = std::ranges::all_of(item, [](T value) { return std::isfinite(value); });
  if (!labels_.empty()) {
    cells.push_back(finite ? Json(labels_[decision_.decide(item)]) : Json());
  }
  // The output is `[statistics, horizon, targets]`, and a line of the table takes one `ahead` of it.
  const auto at = [&](std::int64_t i) { return item[(i / targets_ * horizon_ + ahead) * targets_ + i % targets_]; };
  const auto add_number = [&](auto value) { cells.push_back(std::isfinite(value) ? Json(value) : Json()); };
  for (std::int64_t i = 0; i < width_ / horizon_; ++i) add_number(at(i));
  for (const double level : form_.added_levels()) {
    for (std::int64_t i = 0; i < targets_; ++i)
      add_number(form_.quantile(std::vector<double>{at(i), at(targets_ + i)}, level));
  }
  return finite;
}

bool OutputColumns::add(const Batch& results, std::int64_t row, std::int64_t step, std::int64_t ahead,
                        std::vector<Json>& cells) const {
  const Tensor& tensor = results.at(output_.name);
  const std::int64_t first = (output_.per_step ? step * tensor.shape()[1] + row : row) * width_;
  return tensor.dtype() == float64 ? add_item(tensor.values<double>().subspan(first, width_), ahead, cells)
                                   : add_item(tensor.values<float>().subspan(first, width_), ahead, cells);
}

}  // namespace gyre
