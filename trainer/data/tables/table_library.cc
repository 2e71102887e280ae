#include "flotilla/trainer/data/tables/table_library.h"

#include <absl/strings/ascii.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// Returns the folder of the library or the program that holds this code.
std::filesystem::path own_folder() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool is_program = object == nullptr || *object->l_name == '\0';
  return std::filesystem::canonical(is_program ? "/proc/self/exe" : object->l_name).parent_path();
}

const TableLibrary* load_table_library() {
  constexpr const char* kModule = "lib/flotilla/libflotilla_arrow.so";
  const std::filesystem::path folder = own_folder();
  // This code lies in the root of a build, in bin/ or lib/, or in a subfolder of lib/.
  for (const std::filesystem::path& root : {folder, folder / "..", folder / "../.."}) {
    if (!exists(root / kModule)) continue;
    void* module = dlopen((root / kModule).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* symbol = module == nullptr ? nullptr : dlsym(module, kTableLibrarySymbol);
    if (symbol == nullptr)
      fail(ErrorCode::kConfiguration, "cannot load the reader of Parquet and Arrow: {}", dlerror());
    return *static_cast<const TableLibrary**>(symbol);
  }
  fail(ErrorCode::kConfiguration, "Parquet and Arrow need {}, which is not installed beside {}",
       kModule, quote(folder.native()));
}

}  // namespace

const TableLibrary& table_library() {
  static const TableLibrary* const library = load_table_library();
  return *library;
}

std::optional<TableEncoding> table_encoding_of(std::string_view start) {
  // A CSV file's first column could have such a name.
  const auto is_text = [](char c) { return absl::ascii_isprint(c) || absl::ascii_isspace(c); };
  if (std::ranges::all_of(start, is_text)) return std::nullopt;
  // The second is Parquet whose footer is encrypted.
  if (start.starts_with("PAR1") || start.starts_with("PARE")) return TableEncoding::kParquet;
  if (start.starts_with("ARROW1")) return TableEncoding::kArrowFile;
  if (start.starts_with("\xFF\xFF\xFF\xFF")) return TableEncoding::kArrowStream;
  return std::nullopt;
}

}  // namespace flotilla
