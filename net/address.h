#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headrace::net {

inline constexpr std::uint16_t kDefaultPort = 7410;

struct Address {
  std::string host{};
  std::uint16_t port = kDefaultPort;

  // HOST, HOST:PORT or [IPV6]:PORT. Throws GraphError.
  static Address parse(std::string_view text);
  std::string text() const;

  auto operator<=>(const Address&) const = default;
};

// The addresses in a list whose entries are comma-separated addresses, or `@FILE` for a file of
// them, with `#` comments. Throws GraphError.
std::vector<Address> read_node_list(const std::vector<std::string>& entries);

// The same as text, for a peer that cannot read our files.
std::vector<std::string> spell_out(const std::vector<std::string>& entries);

// One numeric address for each host behind a name. Waits for DNS. Throws Error.
std::vector<Address> resolve(const Address& address);

}  // namespace headrace::net
