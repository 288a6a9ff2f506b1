#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gyre {

/// The pattern that the text of a time shows by itself: "15 Mar 2024" is "%d %b %Y".
struct TimeSpelling {
  /// What the text leaves open.
  enum class Doubt : std::uint8_t {
    none,
    /// 01/02/2024
    order,
    /// 01.02.2024, where the day is first unless an option says otherwise.
    order_with_dots,
    /// 01/02/24, where the year may be first too.
    order_and_year,
    /// 01/24
    month_or_year,
    /// Dec-23, which may as well be a day without its year.
    day_or_year
  };

  /// With these codes for the numbers in doubt, in their order.
  std::string with(std::string_view codes) const;

  std::string pattern;
  Doubt doubt = Doubt::none;
  /// Where in the pattern the codes of the date's numbers are.
  std::array<std::size_t, 3> parts{};
  /// Of a zone that is given by name, in seconds east of UTC.
  std::optional<int> offset;
};

std::optional<TimeSpelling> spelling_of(std::string_view text);

}  // namespace gyre
