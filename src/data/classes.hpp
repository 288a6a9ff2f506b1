#pragma once

#include <span>
#include <string>
#include <vector>

namespace gyre {

/// By value if all are numbers, else by bytes.
void sort_classes(std::vector<std::string>& classes);

/// Where each text is among the classes, as it is, in another letter case, or as the same number ("0.0" for "0"); -1
/// if it is not.
std::vector<int> class_positions(std::span<const std::string> texts, std::span<const std::string> classes);

}  // namespace gyre
