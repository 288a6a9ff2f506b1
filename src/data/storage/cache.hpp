#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/storage/cache_file.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// All that decides what a reader makes of its files, beside the `DataContext`.
struct CacheKey {
  /// `unused` are the options that act only on what the cache holds, such as "batch_size".
  CacheKey(const Options& options, std::initializer_list<const char*> unused, std::vector<std::string> files);

  /// A cache with other settings is another file.
  Json settings;
  /// Every file that is read. When one changes, the cache is replaced.
  std::vector<std::string> sources;
  /// So it is when this does.
  std::uint64_t other_inputs = 0;
};

/// `cached` for any type. `clear` empties the value that `make` sets and `contents` transfers.
void fill_through_cache(const CacheKey& key, const DataContext& context,
                        const std::function<void(const DataContext&)>& make, const Transfer& contents,
                        const std::function<void()>& clear);

/// What `make(context)` returns. For large files, that is kept in a cache, from which its `LargeVector`s are mapped,
/// and its warnings are repeated. Sources that are not regular files, such as pipes, have no cache.
template <class Make>
auto cached(const CacheKey& key, const DataContext& context, const Make& make) {
  using Value = decltype(make(context));
  Value value;
  fill_through_cache(
      key, context, [&](const DataContext& given) { value = make(given); }, [&](Archive& archive) { archive(value); },
      [&] { value = Value(); });
  return value;
}

}  // namespace gyre
