#include "train/report/alignments.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "data/batch.hpp"
#include "model/decoding/compiled_decoder.hpp"
#include "train/report/html.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_figures = 6;
/// Along each side of a figure.
constexpr std::int64_t max_cells = 50;

std::string heading(const std::string& label, const char* scope) {
  return message("<th scope=\"", scope, "\">", label == " " ? "·" : escape_html(label), "</th>");
}

/// The source's tokens, or numbers if the encoder's steps are not the input's.
std::vector<std::string> source_labels(const Field& field, const Batch& batch, std::int64_t row, std::int64_t steps) {
  const bool has_tokens = field.is_label() && field.ragged && field.shape.empty() &&
                          batch.at(field.lengths_name()).values<std::int32_t>()[row] == steps;
  const Tensor& input = batch.at(field.name);
  std::vector<std::string> labels;
  for (std::int64_t step = 0; step < steps; ++step) {
    labels.push_back(has_tokens ? field.labels.at(input.values<std::int32_t>()[step * input.shape()[1] + row])
                                : message(step + 1));
  }
  return labels;
}

std::string figure(const Hypothesis& hypothesis, const std::vector<std::string>& source, const Field& target) {
  const std::int64_t width = std::ssize(source);
  const std::int64_t height = std::ssize(hypothesis.tokens) + 1;
  const bool has_words = std::ranges::any_of(source, [](const std::string& label) { return label.size() > 3; });
  std::string out = message("<figure><table class=\"alignment", has_words ? " words" : "", "\">\n<tr><th></th>");
  for (std::int64_t column = 0; column < std::min(width, max_cells); ++column) out += heading(source[column], "col");
  for (std::int64_t step = 0; step < std::min(height, max_cells); ++step) {
    const std::int32_t token = step + 1 < height ? hypothesis.tokens[step] : DecoderGraph::end_token;
    out += "</tr>\n<tr>" + heading(target.labels.at(token), "row");
    for (std::int64_t column = 0; column < std::min(width, max_cells); ++column) {
      const auto percent = std::lround(100 * hypothesis.alignment.values<float>()[step * width + column]);
      out +=
          percent == 0 ? "<td></td>" : message("<td style=\"--weight:", percent, "%\" title=\"", percent, "%\"></td>");
    }
  }
  const bool is_cut = std::max(width, height) > max_cells;
  return message(out, "</tr>\n</table>", is_cut ? "<p>Only the start is shown.</p>" : "", "</figure>\n");
}

}  // namespace

std::string view_alignments(const SavedModel& model, const Batch& batch, int threads) {
  if (!model.decoder || !model.decoder->alignment.defined()) return {};
  const CompiledDecoder decoder(model, {.threads = threads});
  const std::int64_t rows = batch_rows(batch, model.signature);
  const std::int64_t figures = std::min(rows, max_figures);
  std::string out =
      "<h3>Attention</h3>\n<p>A row for each token that the model wrote, and a column for each step of the source. The "
      "stronger the colour, the larger the weight.</p>\n<div class=\"alignments\">\n";
  for (std::int64_t i = 0; i < figures; ++i) {
    // Neighbours in a sorted file are alike.
    const std::int64_t row = (2 * i + 1) * rows / (2 * figures);
    const Hypothesis hypothesis =
        decoder.decode(take_rows(batch, model.signature, row, row + 1), {.alignments = true})[0][0];
    out += figure(hypothesis, source_labels(model.signature.inputs[0], batch, row, hypothesis.alignment.shape()[1]),
                  *model.signature.find(model.outputs[0].target));
  }
  return out + "</div>\n";
}

}  // namespace gyre
