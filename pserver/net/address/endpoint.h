// Endpoints as text: "host:port", with an IPv6 address in brackets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

using Endpoints = std::vector<std::string>;

// Returns whether the text has the form of a name or an address, with or without brackets.
bool is_host(std::string_view text);

// Returns whether the text is a host and a port from 1 to 65535.
bool is_endpoint(std::string_view text);

std::string without_brackets(std::string_view host);

// Joins a host and a port, and puts an IPv6 address in brackets.
std::string endpoint_at(std::string_view host, int port);

// Both take a valid endpoint. The host is returned without brackets.
std::string host_of(std::string_view endpoint);
int port_of(std::string_view endpoint);

// Splits a list at its commas. It trims each entry, and leaves out the empty ones.
Endpoints split_endpoints(const std::string& list);

// Throws kConfiguration unless the text is an endpoint. `source` names the option or variable that
// the text came from.
void expect_endpoint(std::string_view text, std::string_view source);

// Throws kConfiguration unless the list has at least one endpoint, and all are valid and distinct.
void expect_distinct_endpoints(const Endpoints& endpoints, std::string_view source);

}  // namespace flotilla
