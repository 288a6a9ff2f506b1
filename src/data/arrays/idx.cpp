// The "idx" reader.
#include <algorithm>

#include "core/messages/message.hpp"
#include "data/arrays/sequences.hpp"
#include "data/files/text_file.hpp"
#include "data/readers.hpp"

namespace gyre {
namespace {

/// An IDX file of unsigned bytes.
struct IdxFile {
  IdxFile(const std::string& path, const char* content, std::size_t rank)
      : file(read_unpacked(path)), bytes(view_of(file)) {
    if (!bytes.starts_with(std::string{0, 0, 8, static_cast<char>(rank)}))
      fail<InputError>(path, ": is not an IDX file of ", content, ", in unsigned bytes");
    const std::size_t header = 4 + 4 * rank;
    double size = 1;
    for (std::size_t at = 4; at < std::min(header, bytes.size()); at += 4) {
      std::int64_t length = 0;
      for (const char byte : bytes.substr(at, 4)) length = 256 * length + static_cast<unsigned char>(byte);
      shape.push_back(length);
      size *= static_cast<double>(length);
    }
    if (size == 0 || static_cast<double>(header) + size != static_cast<double>(bytes.size()))
      fail<InputError>(path, ": its ", bytes.size(), " bytes do not hold the shape ", shape, "; is it cut short?");
    bytes.remove_prefix(header);
  }

  std::span<const unsigned char> values() const {
    return {reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()};
  }

  LargeVector<char> file;
  std::string_view bytes;
  Sizes shape;
};

std::string labels_path(const std::string& images) {
  const std::string renamed = with_word_replaced(images, "images", "labels");
  if (renamed.empty())
    fail<InputError>(images, R"(: the name must have the word "images", and that of its labels "labels" in its place)");
  const std::string of_rank_one = with_word_replaced(renamed, "idx3", "idx1");
  return of_rank_one.empty() ? renamed : of_rank_one;
}

class IdxReader final : public SequenceReader {
 public:
  explicit IdxReader(const Options& options)
      : SequenceReader(options, /*of_images=*/true),
        unit_(options.get("unit", "row", "What a step is. A whole image is [1, height, width], and has no steps.",
                          one_of({"row", "pixel", "image"}))) {}

 private:
  std::vector<std::string> files_beside(const std::string& path) const override {
    return with_word_replaced(path, "images", "labels").empty() ? std::vector<std::string>()
                                                                : std::vector{labels_path(path)};
  }

  Sequences read_file(const Request& request) const override {
    const IdxFile images(request.path, "grey images", 3);
    const std::int64_t height = images.shape[1];
    const std::int64_t width = images.shape[2];
    Sequences result;
    result.path = request.path;
    result.input = {.name = "input",
                    .steps = unit_ == "image" ? "" : "steps",
                    .shape = unit_ == "image" ? Sizes{1, height, width} : Sizes{unit_ == "row" ? width : 1}};
    result.values.append(images.values());
    const std::int64_t steps = unit_ == "image" ? 1 : unit_ == "row" ? height : height * width;
    for (std::int64_t i = 1; i <= images.shape[0]; ++i) result.first_steps.push_back(i * steps);
    if (!request.needs_targets) return result;

    const std::string path = labels_path(request.path);
    const IdxFile labels(path, "labels", 1);
    if (labels.shape[0] != images.shape[0])
      fail<InputError>(path, ": has ", labels.shape[0], " labels for ", images.shape[0], " images");
    for (const unsigned char label : labels.values()) result.add_label(std::to_string(label));
    return result;
  }

  std::string unit_;
};

}  // namespace

std::unique_ptr<Reader> make_idx_reader(const Options& options) { return std::make_unique<IdxReader>(options); }

}  // namespace gyre
