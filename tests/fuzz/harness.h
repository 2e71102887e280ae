// What each fuzz target defines, and what it may use.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace flotilla::fuzz {

// Good inputs to start from.
std::vector<std::string> seeds();

// It may throw Error. Anything else is a fault.
void try_input(std::string_view input);

// A folder of this process's own.
const std::filesystem::path& scratch();

std::string read_whole(const std::filesystem::path& path);
void write_whole(const std::filesystem::path& path, std::string_view bytes);

}  // namespace flotilla::fuzz
