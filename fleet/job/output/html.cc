#include "flotilla/fleet/job/output/html.h"

#include <absl/strings/str_replace.h>

#include <span>

#include "flotilla/runtime/base/fail.h"

namespace flotilla::job {
namespace {

constexpr size_t kMostRows = 200;
constexpr const char* kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Flotilla training report</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --line: #2a78d6; --second: #d9730d; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h2, figcaption { font-size: 1.05rem; font-weight: 600; margin: 1.5rem 0 .5rem; }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 2rem; }
figure { margin: 0; max-width: 36rem; }
svg text { fill: currentColor; opacity: .75; font-size: 12px; }
svg line { stroke: var(--faint); }
svg line.diagonal { stroke: #888; stroke-dasharray: 4 4; }
svg polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round; }
svg circle { fill: var(--line); }
svg .second { --line: var(--second); }
small { display: block; opacity: .75; }
.verdict { font-size: 1.6rem; line-height: 1.2; font-weight: 600; margin: 1rem 0 0; }
h1 { font-size: 1.05rem; font-weight: 400; opacity: .75; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .75rem; }
.tiles div { border: 1px solid var(--faint); border-radius: .4rem; padding: .6rem .8rem; }
.tiles b { display: block; font-size: 1.4rem; }
.bars td { border: 0; padding-top: 0; padding-bottom: 0; vertical-align: middle; }
.bars td:nth-child(2) { width: 50%; }
.bars td:last-child { text-align: right; white-space: nowrap; }
.bars div { height: .7rem; background: var(--line); }
details { border-top: 1px solid var(--faint); margin-top: 1rem; padding-top: 1rem; }
summary { cursor: pointer; font-weight: 600; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid var(--faint); }
:is(th, td):last-child { padding-right: 0; }
td { overflow-wrap: anywhere; }
.numbers td:not(:first-child) { white-space: nowrap; }
table:not([class]) td { min-width: 5rem; }
table:not([class]) td:first-child { min-width: 9.5rem; }
.numbers :is(th, td):not(:first-child) { text-align: right; }
</style>
)";

}  // namespace

const char* page_head() { return kHead; }

std::string escaped(const std::string& text) {
  return absl::StrReplaceAll(printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string table_html(const char* title, const Cells& headings, const std::vector<Cells>& rows,
                       bool has_numbers) {
  if (rows.empty()) return "";
  std::string html = fmt::format("<section><h2>{}</h2><table{}>\n<tr>", title,
                                 has_numbers ? R"( class="numbers")" : "");
  for (const std::string& heading : headings) html += fmt::format("<th>{}</th>", escaped(heading));
  for (const Cells& row : std::span(rows).first(std::min(rows.size(), kMostRows))) {
    html += "</tr>\n<tr>";
    for (const std::string& cell : row) html += fmt::format("<td>{}</td>", escaped(cell));
  }
  return html + fmt::format("</tr></table>{}</section>\n",
                            rows.size() > kMostRows
                                ? fmt::format("<p>And {} more.</p>", rows.size() - kMostRows)
                                : "");
}

std::string grid_html(const std::string& contents) {
  return fmt::format("<div class=\"grid\">\n{}</div>\n", contents);
}

std::string folded_html(const char* title, const std::string& contents) {
  if (contents.empty()) return "";
  return fmt::format("<details><summary>{}</summary>{}</details>\n", title, contents);
}

}  // namespace flotilla::job
