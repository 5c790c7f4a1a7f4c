#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "storage/remote/http.h"

namespace headrace {

// One try at a request. It adds to what earlier tries received.
class Exchange {
 public:
  // How a try ended. With neither, the response is whole.
  struct Outcome {
    std::string redirect{};
    std::string passing_problem{};
  };

  // The arguments must outlive it.
  static std::unique_ptr<Exchange> make(const HttpRequest& request, HttpResponse& response,
                                        ResponseBody& body);
  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  // Gives libcurl's easy handle. The try ends after `silence` without a byte.
  virtual void* prepare(std::chrono::seconds silence, const std::string& certificates,
                        bool is_retry) = 0;
  // Takes libcurl's result. Throws, as HttpClient::get says, if another try would not help.
  virtual Outcome judge(int result) = 0;
  // 0 if the server has not answered.
  virtual long status() const = 0;
};

}  // namespace headrace
