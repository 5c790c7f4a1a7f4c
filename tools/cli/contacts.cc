#include "tools/cli/contacts.h"

#include <deque>
#include <future>

namespace headrace::cli {

std::vector<Contact> contact_nodes(const ClusterOptions& cluster) {
  constexpr std::size_t kDialsAtOnce = 64;
  const net::ClusterKey key = net::ClusterKey::load_or_create(cluster.key_file);
  std::vector<Contact> contacts;
  for (const net::Address& listed : net::read_node_list(cluster.nodes)) {
    try {
      for (const net::Address& address : net::resolve(listed)) contacts.push_back({address.text()});
    } catch (const Error& error) {
      contacts.push_back({.name = listed.text(), .problem = error.what()});
    }
  }
  if (contacts.empty()) throw GraphError("--nodes names no node");
  std::deque<std::future<void>> dials;
  for (Contact& contact : contacts) {
    if (!contact.problem.empty()) continue;
    if (dials.size() == kDialsAtOnce) dials.pop_front();
    dials.push_back(std::async(std::launch::async, [&] {
      try {
        contact.client = std::make_unique<net::NodeClient>(net::Address::parse(contact.name), key);
      } catch (const Error& error) {
        contact.problem = error.what();
      }
    }));
  }
  dials.clear();  // Waits for them.
  return contacts;
}

}  // namespace headrace::cli
