#include "flotilla/runtime/program/derived_names.h"

namespace flotilla {

std::string gradient_name(std::string_view name) { return std::string(name) + "@GRAD"; }

std::string gradient_term_name(std::string_view name, size_t term) {
  return gradient_name(name) + "@" + std::to_string(term);
}

std::string feed_source_name(std::string_view name) { return std::string(name) + "@FEED"; }

std::string fetch_target_name(size_t position) { return "@FETCH@" + std::to_string(position); }

std::string host_copy_name(std::string_view name) { return std::string(name) + "@HOST"; }

std::string device_copy_name(std::string_view name) { return std::string(name) + "@DEVICE"; }

std::string place_result_name(std::string_view name) { return std::string(name) + "@PIECE"; }

std::string non_finite_summary_name(std::string_view name) {
  return std::string(name) + "@NON_FINITE";
}

}  // namespace flotilla
