#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/credentials.h"

namespace headrace {

struct HttpRequest;

// What one try at a request sends.
struct Attempt {
  std::string url{};
  std::vector<std::string> headers{};
  bool unpacks = false;  // Whether a Content-Encoding is undone.
  // What it was signed with, and for.
  std::shared_ptr<const Credentials> credentials{};
  std::string region{};
};

// An answer that is not a success.
struct Refusal {
  long status = 0;
  std::string_view body{};                           // Its start.
  std::function<std::string(const char*)> header{};  // Empty if there is none.
};

// What a service makes of a refusal.
struct Diagnosis {
  std::string words{};      // To follow the status in a message.
  bool is_mended = false;   // The next try is signed in another way, and may succeed.
  bool is_passing = false;  // Time may mend it, whatever the status says.
  std::string job_fault{};  // If set, no sample or machine is to blame, and this says why.
};

// The rules of a store that asks who is reading. The threads that drive connections call these, so
// none may wait.
class Service {
 public:
  Service() = default;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  // Completes `attempt`, which has its URL. Returns false while credentials are on their way.
  virtual bool sign(const HttpRequest& request, Attempt& attempt) = 0;
  virtual Diagnosis diagnose(const HttpRequest& request, const Attempt& attempt,
                             const Refusal& refusal) = 0;
  // If true, its redirects are followed, even to places that a node's roots do not name.
  virtual bool serves_by_redirect() const { return false; }
};

}  // namespace headrace
