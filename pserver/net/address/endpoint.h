// Endpoints as text: "host:port", with an IPv6 address in brackets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

using Endpoints = std::vector<std::string>;

// A name or an address, with or without brackets.
bool is_host(std::string_view text);
bool is_endpoint(std::string_view text);

std::string without_brackets(std::string_view host);
std::string endpoint_at(std::string_view host, int port);

// These need an endpoint. The host has no brackets.
std::string host_of(std::string_view endpoint);
int port_of(std::string_view endpoint);

// Leaves out spaces and empty entries.
Endpoints split_endpoints(const std::string& list);

// These throw kConfiguration, with `source` as the name of what was given.
void expect_endpoint(std::string_view text, std::string_view source);
void expect_distinct_endpoints(const Endpoints& endpoints, std::string_view source);

}  // namespace flotilla
