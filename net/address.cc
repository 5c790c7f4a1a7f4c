#include "net/address.h"

#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/text.h"
#include "graph/graph.h"

namespace headrace::net {
namespace {

void add_addresses(std::string_view text, std::vector<Address>& addresses) {
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(",; \t\r"), text.size());
    if (end > 0) addresses.push_back(Address::parse(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void add_file(const std::string& path, std::vector<Address>& addresses) {
  const std::string contents =
      blaming("--nodes", [&] { return read_file(path, limits::kPipelineFileBytes); });
  std::string_view rest = blaming("--nodes", [&] { return text_of_file(contents, path); });
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<std::size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    blaming(fmt::format("{}:{}", path, number),
            [&] { add_addresses(line.substr(0, line.find('#')), addresses); });
  }
}

}  // namespace

Address Address::parse(std::string_view text) {
  const std::size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const auto port = colon == std::string_view::npos
                        ? kDefaultPort
                        : parse_number<std::uint16_t>(text.substr(colon + 1));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || host.empty() ||
      host.find_first_of(bracketed ? "/" : ":/") != std::string_view::npos) {
    throw GraphError(fmt::format(
        "'{}' is not HOST:PORT or [IPV6]:PORT; a file of addresses is written @FILE", text));
  }
  return {std::string(host), *port};
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

std::vector<Address> read_node_list(const std::vector<std::string>& entries) {
  std::vector<Address> addresses;
  for (const std::string& entry : entries) {
    entry.starts_with('@') ? add_file(entry.substr(1), addresses) : add_addresses(entry, addresses);
  }
  if (std::ssize(addresses) > limits::kClusterNodes)
    throw GraphError(
        fmt::format("more than the limit of {} nodes are listed", limits::kClusterNodes));
  return addresses;
}

std::vector<std::string> spell_out(const std::vector<std::string>& entries) {
  std::vector<std::string> texts;
  for (const Address& address : read_node_list(entries)) texts.push_back(address.text());
  return texts;
}

std::vector<Address> resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(address.host.c_str(), nullptr, &hints, &found); status != 0) {
    throw Error(fmt::format("cannot resolve '{}': {}", address.host, gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // Only one family, or a host that has both would count twice.
  int family = AF_INET6;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next)
    family = std::min(family, entry->ai_family);
  std::vector<Address> numeric;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (entry->ai_family == family && getnameinfo(entry->ai_addr, entry->ai_addrlen, host.data(),
                                                  host.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      numeric.push_back({host.data(), address.port});
    }
  }
  return numeric;
}

}  // namespace headrace::net
