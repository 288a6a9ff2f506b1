#pragma once

#include <map>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "gyre/core/graph.hpp"

// A nest is a leaf, or a tuple, pair, vector or string map of nests. Its leaves are in order of position or key.
namespace gyre {
namespace detail {

std::string child_path(const std::string& parent, std::size_t position);
std::string child_path(const std::string& parent, const std::string& key);
/// Throws, naming the first leaf that only one side has.
void require_same_paths(const std::vector<std::string>& expected, const std::vector<std::string>& actual,
                        const std::string& what, const std::string& remedy);
void require_leaf_count(const std::vector<std::string>& paths, std::size_t count);

template <class T>
struct Nest {
  using Leaf = T;
  template <class F>
  static auto map(const T& leaf, const std::string& path, F& f) {
    return f(leaf, path);
  }
};

/// The same structure with `f(leaf, path)` in place of each leaf.
template <class T, class F>
auto map_leaves(const T& nest, const std::string& path, F&& f) {
  return Nest<T>::map(nest, path, f);
}

template <class T, class F>
using Mapped = decltype(Nest<T>::map(std::declval<const T&>(), std::string(), std::declval<F&>()));

template <class... Ts>
struct Nest<std::tuple<Ts...>> {
  using Leaf = typename Nest<std::tuple_element_t<0, std::tuple<Ts..., Expr>>>::Leaf;
  template <class F>
  static auto map(const std::tuple<Ts...>& nest, const std::string& path, F& f) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
      // Braces fix the order of evaluation.
      return std::tuple<Mapped<Ts, F>...>{Nest<Ts>::map(std::get<i>(nest), child_path(path, i), f)...};
    }(std::index_sequence_for<Ts...>());
  }
};

template <class A, class B>
struct Nest<std::pair<A, B>> {
  using Leaf = typename Nest<A>::Leaf;
  template <class F>
  static auto map(const std::pair<A, B>& nest, const std::string& path, F& f) {
    return std::pair<Mapped<A, F>, Mapped<B, F>>{Nest<A>::map(nest.first, child_path(path, 0), f),
                                                 Nest<B>::map(nest.second, child_path(path, 1), f)};
  }
};

template <class T>
struct Nest<std::vector<T>> {
  using Leaf = typename Nest<T>::Leaf;
  template <class F>
  static auto map(const std::vector<T>& nest, const std::string& path, F& f) {
    std::vector<Mapped<T, F>> result;
    result.reserve(nest.size());
    for (const T& child : nest) result.push_back(Nest<T>::map(child, child_path(path, result.size()), f));
    return result;
  }
};

template <class T>
struct Nest<std::map<std::string, T>> {
  using Leaf = typename Nest<T>::Leaf;
  template <class F>
  static auto map(const std::map<std::string, T>& nest, const std::string& path, F& f) {
    std::map<std::string, Mapped<T, F>> result;
    for (const auto& [key, child] : nest) result.emplace(key, Nest<T>::map(child, child_path(path, key), f));
    return result;
  }
};

template <class T>
std::vector<std::string> paths_of(const T& nest, const std::string& root) {
  std::vector<std::string> paths;
  map_leaves(nest, root, [&](const auto& /*leaf*/, const std::string& path) {
    paths.push_back(path);
    return 0;
  });
  return paths;
}

}  // namespace detail

/// The leaves in order. They must convert to the type of the first.
template <class T>
auto flatten(const T& nest) {
  using Leaf = typename detail::Nest<T>::Leaf;
  std::vector<Leaf> leaves;
  detail::map_leaves(nest, {}, [&](const auto& leaf, const std::string& /*path*/) {
    leaves.push_back(leaf);
    return 0;
  });
  return leaves;
}

/// A nest of the form of `structure` that holds `leaves`, which may be of any type.
template <class T, class Leaf>
auto pack_sequence_as(const T& structure, const std::vector<Leaf>& leaves) {
  detail::require_leaf_count(detail::paths_of(structure, "structure"), leaves.size());
  std::size_t next = 0;
  return detail::map_leaves(structure, {},
                            [&](const auto& /*leaf*/, const std::string& /*path*/) -> Leaf { return leaves[next++]; });
}

}  // namespace gyre
