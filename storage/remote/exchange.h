#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "storage/remote/http.h"

namespace headrace {

// One try at a request. It adds to what earlier tries received.
class Exchange {
 public:
  // How a try ended.
  struct Outcome {
    enum class Kind : std::uint8_t {
      whole,
      redirected,  // To `text`.
      packed,      // The body has a Content-Encoding, which the next try must undo.
      passing,     // Time may mend the problem that `text` names.
      refused,     // With `error`.
    };

    Kind kind = Kind::whole;
    std::string text{};
    std::exception_ptr error{};
    bool is_mended = false;             // As in Diagnosis.
    std::chrono::seconds asked_wait{};  // Before the server wants another request.
  };

  // The arguments must outlive it.
  static std::unique_ptr<Exchange> make(const HttpRequest& request, const Attempt& attempt,
                                        HttpResponse& response, ResponseBody& body);
  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  // Gives libcurl's easy handle. The try ends after `silence` without a byte.
  virtual void* prepare(std::chrono::seconds silence, const Trust& trust, bool is_retry) = 0;
  // Takes libcurl's result. Throws, as HttpClient::get says, for an answer that cannot be used.
  virtual Outcome judge(int result) = 0;
  // 0 if the server has not answered.
  virtual long status() const = 0;
};

}  // namespace headrace
