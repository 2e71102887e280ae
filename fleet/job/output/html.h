// The pieces of which the report's page is made.
#pragma once

#include <string>
#include <vector>

namespace flotilla::job {

using Cells = std::vector<std::string>;

// Returns the start of the page, with its style.
const char* page_head();

// All text goes through this on its way into the page.
std::string escaped(const std::string& text);

// Returns nothing if there are no rows. It escapes the headings and the cells.
std::string table_html(const char* title, const Cells& headings, const std::vector<Cells>& rows,
                       bool has_numbers = true);

// Lays sections and figures out side by side, or one below another on a narrow screen.
std::string grid_html(const std::string& contents);

// Returns a part of the page that stays closed until it is clicked, or nothing if it is empty.
std::string folded_html(const char* title, const std::string& contents);

}  // namespace flotilla::job
