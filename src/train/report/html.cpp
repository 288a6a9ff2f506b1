#include "train/report/html.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/visible_text.hpp"

namespace gyre {
namespace {

constexpr std::string_view style = R"(
:root { color-scheme: light dark; --ink: #1d2433; --faint: #667085; --line: #e2e6ee; --card: #fff; --page: #f5f6f9; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9f0; --faint: #9aa4b8; --line: #333a4a; --card: #1c212c; --page: #12151c; }
}
body { margin: 0 auto; padding: 24px 20px; max-width: 1120px; background: var(--page); color: var(--ink);
       font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 28px 0 10px; font-size: 18px; }
p { margin: 4px 0 10px; color: var(--faint); }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); gap: 14px;
        margin-bottom: 14px; }
.narrow { grid-template-columns: repeat(auto-fit, minmax(min(100%, 340px), 1fr)); }
.wide { grid-column: 1 / -1; }
.tiles { display: flex; flex-wrap: wrap; gap: 14px; margin-bottom: 14px; }
.tiles .card { flex: 1 1 140px; overflow-wrap: anywhere; }
.tiles b { display: block; font-size: 26px; line-height: 1.2; font-variant-numeric: tabular-nums; }
.tiles span, .note { display: block; font-size: 13px; font-weight: 400; color: var(--faint); }
.warning { padding: 10px 14px; border-left: 4px solid #d94848; background: var(--card); color: var(--ink); }
figure, .card { margin: 0; padding: 12px 14px; background: var(--card); border: 1px solid var(--line);
                border-radius: 8px; overflow-x: auto; }
figcaption { font-weight: 600; overflow-wrap: anywhere; }
.key { margin-left: 12px; font-size: 13px; font-weight: 400; color: var(--faint); display: inline-block; }
.key::before { content: ""; display: inline-block; width: 14px; height: 3px; margin: 0 5px 3px 0;
               background: var(--series); }
svg { display: block; width: 100%; }
svg text { fill: var(--faint); font-size: 12px; }
svg line { stroke: var(--line); }
svg path { fill: none; stroke: var(--series); stroke-width: 1.7; stroke-linejoin: round; }
svg .band path { fill: var(--series); fill-opacity: 0.18; stroke: none; }
.key.band::before { height: 10px; margin-bottom: 0; opacity: 0.25; }
.key.baseline::before { height: 0; background: none; border-top: 2px dashed var(--series); }
svg .baseline path { stroke-dasharray: 5 4; stroke-width: 1.3; }
.narrow svg { max-width: 400px; margin: 0 auto; }
svg .point circle { r: 5px; stroke: var(--card); stroke-width: 1.5; }
.key.point::before { width: 9px; height: 9px; margin-bottom: 0; border-radius: 50%; }
svg circle { fill: var(--series); }
.s0 { --series: #3b78e0; } .s1 { --series: #e5762a; } .s2 { --series: #2a9d6a; } .s3 { --series: #c94f9b; }
.s4 { --series: #8b67d9; } .s5 { --series: #b59a14; } .s6 { --series: #1ba3b8; } .s7 { --series: #d94848; }
.truth { --series: var(--ink); } .baseline { --series: var(--faint); }
svg .truth path { stroke-width: 1.1; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 14px; text-align: left; border-bottom: 1px solid var(--line); }
tr:last-child td { border: 0; }
.number { text-align: right; white-space: nowrap; }
pre { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; font: 13px/1.6 ui-monospace, monospace; }
.sequence { margin: 6px 0; font: 16px/2.3 ui-monospace, monospace; overflow-wrap: anywhere; }
.sequence b { font-weight: 400; background: #2a9d6a38; }
.sequence rt { font-size: 12px; color: #d94848; }
.confusion { margin: 10px auto 0; }
.confusion th { padding: 2px 8px; border: 0; font-size: 13px; text-align: right; overflow-wrap: anywhere; }
.confusion th[scope=col] { text-align: center; vertical-align: bottom; }
table.confusion tr td { padding: 8px 10px; border: 1px solid var(--line); text-align: center; }
table.dense tr td, .dense th { padding: 1px 4px; font-size: 12px; }
.dense th[scope=col] { writing-mode: vertical-rl; text-align: right; vertical-align: middle; }
.right { background: rgb(42 157 106 / var(--weight)); } .wrong { background: rgb(217 72 72 / var(--weight)); }
.none { color: var(--line); }
.alignments { display: flex; flex-wrap: wrap; gap: 14px; align-items: flex-start; }
.alignment th { padding: 0 6px; border: 0; font: 13px/22px ui-monospace, monospace; text-align: right; }
.alignment th[scope=col] { padding: 4px 3px; text-align: center; vertical-align: bottom; }
.alignment.words th[scope=col] { writing-mode: vertical-rl; text-align: right; }
table.alignment tr td { min-width: 21px; padding: 0; border: 1px solid var(--line);
                        background: rgb(59 120 224 / var(--weight, 0%)); }
summary { margin: 28px 0 10px; font-size: 18px; font-weight: 700; cursor: pointer; }
)";

std::size_t character_count(const std::string& text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : visible(text, "\n\t")) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'') {
      escaped += message("&#", static_cast<int>(c), ';');
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string html_page(std::string_view title, std::string_view body, bool live) {
  return message("<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n",
                 "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
                 live ? "<meta http-equiv=\"refresh\" content=\"15\">\n" : "", "<title>", escape_html(title),
                 "</title>\n<style>", style, "</style>\n</head>\n<body>\n<h1>", escape_html(title), "</h1>\n", body,
                 "</body>\n</html>\n");
}

std::string tile_row(const std::vector<Tile>& tiles) {
  std::string out = "<div class=\"tiles\">";
  for (const Tile& tile : tiles) {
    if (tile.value.empty()) continue;
    out += message("<div class=\"card\">", escape_html(tile.name), "<b>", escape_html(tile.value), "</b><span>",
                   escape_html(tile.note), "</span></div>");
  }
  return out + "</div>\n";
}

std::string folded(std::string_view title, std::string_view body) {
  return body.empty() ? "" : message("<details><summary>", escape_html(title), "</summary>\n", body, "</details>\n");
}

std::string Table::html() const {
  std::string out = "<div class=\"card\"><table>\n";
  const auto add_row = [&](const std::vector<std::string>& cells, const char* tag) {
    out += "<tr>";
    for (std::size_t i = 0; i < cells.size(); ++i) {
      out += message('<', tag, i >= first_number ? " class=\"number\">" : ">", escape_html(cells[i]), "</", tag, '>');
    }
    out += "</tr>\n";
  };
  add_row(header, "th");
  for (const auto& row : rows) add_row(row, "td");
  return out + "</table></div>\n";
}

std::string Table::text() const {
  std::vector<std::size_t> widths(header.size());
  const auto measure = [&](const std::vector<std::string>& cells) {
    for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], character_count(cells[i]));
  };
  measure(header);
  std::ranges::for_each(rows, measure);

  std::string out;
  const auto add_row = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - character_count(cells[i]), ' ');
      line += (i >= first_number ? padding + visible(cells[i]) : visible(cells[i]) + padding) + "  ";
    }
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  };
  add_row(header);
  std::ranges::for_each(rows, add_row);
  return out;
}

}  // namespace gyre
