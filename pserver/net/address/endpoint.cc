#include "flotilla/pserver/net/address/endpoint.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <sstream>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {

bool is_host(std::string_view text) {
  constexpr size_t kLongestHost = 255;
  const std::string host = without_brackets(text);
  const bool is_ipv6 = std::ranges::count(host, ':') > 1;
  const auto is_allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view(is_ipv6 ? ":.%" : "-._").find(c) != std::string_view::npos;
  };
  return !host.empty() && host.size() <= kLongestHost && std::ranges::all_of(host, is_allowed);
}

bool is_endpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view host = text.substr(0, colon);
  const bool is_ipv6 = host.find(':') != std::string_view::npos;
  return is_host(host) && host.starts_with('[') == is_ipv6 && port_of(text) != 0;
}

std::string without_brackets(std::string_view host) {
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  return std::string(has_brackets ? host.substr(1, host.size() - 2) : host);
}

std::string endpoint_at(std::string_view host, int port) {
  const std::string bare = without_brackets(host);
  return fmt::format("{}:{}", bare.find(':') == std::string::npos ? bare : "[" + bare + "]", port);
}

std::string host_of(std::string_view endpoint) {
  return without_brackets(endpoint.substr(0, endpoint.rfind(':')));
}

int port_of(std::string_view endpoint) {
  return parse_number<uint16_t>(endpoint.substr(endpoint.rfind(':') + 1)).value_or(0);
}

Endpoints split_endpoints(const std::string& list) {
  Endpoints entries;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream, entry, ',');) {
    if (!trim(entry).empty()) entries.emplace_back(trim(entry));
  }
  return entries;
}

void expect_endpoint(std::string_view text, std::string_view source) {
  if (is_endpoint(text)) return;
  fail(ErrorCode::kConfiguration,
       "{} has {}; an endpoint must be host:port, with a port from 1 to 65535{}", source,
       quote(text), std::ranges::count(text, ':') > 1 ? " and an IPv6 address in brackets" : "");
}

void expect_distinct_endpoints(const Endpoints& endpoints, std::string_view source) {
  if (endpoints.empty())
    fail(ErrorCode::kConfiguration, "{} is empty; it must list at least one host:port", source);
  std::set<std::string_view> seen;
  for (const std::string& endpoint : endpoints) {
    expect_endpoint(endpoint, source);
    if (!seen.insert(endpoint).second)
      fail(ErrorCode::kConfiguration, "{} has {} twice", source, quote(endpoint));
  }
}

}  // namespace flotilla
