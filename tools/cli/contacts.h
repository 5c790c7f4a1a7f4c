#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/run_options.h"
#include "net/node_client.h"

namespace headrace::cli {

struct Contact {
  std::string name;
  std::unique_ptr<net::NodeClient> client{};  // Null if it cannot be reached.
  std::string problem{};
};

// One for each address behind the names. Throws Error for a bad list or key.
std::vector<Contact> contact_nodes(const ClusterOptions& cluster);

}  // namespace headrace::cli
