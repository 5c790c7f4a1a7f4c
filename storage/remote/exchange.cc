#include "storage/remote/exchange.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "core/file.h"
#include "core/system/text.h"
#include "storage/remote/s3.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestErrorBody = 4096;
constexpr const char* kEmptySha256 =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

bool is_passing(CURLcode code) {
  constexpr std::array kPassing = {CURLE_COULDNT_RESOLVE_PROXY,
                                   CURLE_COULDNT_RESOLVE_HOST,
                                   CURLE_COULDNT_CONNECT,
                                   CURLE_OPERATION_TIMEDOUT,
                                   CURLE_SSL_CONNECT_ERROR,
                                   CURLE_PARTIAL_FILE,
                                   CURLE_GOT_NOTHING,
                                   CURLE_SEND_ERROR,
                                   CURLE_RECV_ERROR,
                                   CURLE_WEIRD_SERVER_REPLY,
                                   CURLE_HTTP2,
                                   CURLE_HTTP2_STREAM};
  return std::ranges::find(kPassing, code) != kPassing.end();
}

CURL* new_handle() {
  CURL* handle = curl_easy_init();
  if (handle == nullptr) throw MachineError("cannot start libcurl");
  return handle;
}

class CurlExchange final : public Exchange {
 public:
  CurlExchange(const HttpRequest& request, HttpResponse& response, ResponseBody& body)
      : curl_(new_handle()), request_(request), response_(response), body_(body) {}
  ~CurlExchange() override {
    curl_easy_cleanup(curl_);
    curl_slist_free_all(headers_);
  }

  void* prepare(std::chrono::seconds silence, const std::string& certificates,
                bool is_retry) override {
    configure(silence, certificates);
    // The other kept connections may be as dead as the one that failed.
    if (is_retry) curl_easy_setopt(curl_, CURLOPT_FRESH_CONNECT, 1L);
    return curl_;
  }

  Outcome judge(int result) override {
    const auto code = static_cast<CURLcode>(result);
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_OK && is_success() && !has_begun_) begin();
    if (!problem_.empty()) return {.passing_problem = problem_};
    if (code != CURLE_OK && !has_enough_) {
      if (socket_error_ != 0 && code == CURLE_COULDNT_CONNECT) {
        return {.passing_problem =
                    "cannot open a socket: " + std::generic_category().message(socket_error_)};
      }
      const std::string reason = message_[0] != 0 ? message_.data() : curl_easy_strerror(code);
      if (is_passing(code)) return {.passing_problem = reason};
      if (code == CURLE_OUT_OF_MEMORY || code == CURLE_FAILED_INIT)
        throw MachineError(fmt::format("{}: {}", request_.location, reason));
      throw Error(fmt::format("{}: {}", request_.location, reason));
    }
    return is_success() ? judge_body() : judge_status();
  }

  long status() const override {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

 private:
  bool is_success() const { return status() == 200 || status() == 206; }
  // The query of any other S3 request is empty, since a key's `?` is escaped.
  bool is_listing() const {
    return request_.aws != nullptr && request_.url.find('?') != std::string::npos;
  }
  std::int64_t next_offset() const { return request_.offset + body_.size(); }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                   : "";
  }

  void add_header(const std::string& line) {
    curl_slist* longer = curl_slist_append(headers_, line.c_str());
    if (longer == nullptr) throw MachineError(request_.location + ": out of memory");
    headers_ = longer;
  }

  void sign(const AwsCredentials& aws) {
    curl_easy_setopt(curl_, CURLOPT_PATH_AS_IS, 1L);
    if (aws.key_id.empty()) return;
    curl_easy_setopt(curl_, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", aws.region).c_str());
    curl_easy_setopt(curl_, CURLOPT_USERNAME, aws.key_id.c_str());
    curl_easy_setopt(curl_, CURLOPT_PASSWORD, aws.secret.c_str());
    add_header(fmt::format("x-amz-content-sha256: {}", kEmptySha256));
    if (!aws.session_token.empty()) add_header("x-amz-security-token: " + aws.session_token);
  }

  void configure(std::chrono::seconds silence, const std::string& certificates) {
    const long seconds = silence.count();
    curl_easy_setopt(curl_, CURLOPT_URL, request_.url.c_str());
    curl_easy_setopt(curl_, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl_, CURLOPT_USERAGENT, "headrace");
    curl_easy_setopt(curl_, CURLOPT_NOSIGNAL, 1L);
    // Otherwise giving up waits for a stalled name lookup, and all other transfers with it.
    curl_easy_setopt(curl_, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(curl_, CURLOPT_BUFFERSIZE, 64L << 10);
    curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, message_.data());
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl_, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
    curl_easy_setopt(curl_, CURLOPT_OPENSOCKETDATA, this);
    if (!certificates.empty()) curl_easy_setopt(curl_, CURLOPT_CAINFO, certificates.c_str());
    if (request_.aws != nullptr) sign(*request_.aws);
    if (request_.length || next_offset() > 0) {
      add_header(fmt::format(
          "Range: bytes={}-{}", next_offset(),
          request_.length ? std::to_string(request_.offset + *request_.length - 1) : ""));
    }
    if (const std::string& known = request_.unless_version; !known.empty())
      add_header((known.ends_with(" GMT") ? "If-Modified-Since: " : "If-None-Match: ") + known);
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers_);
  }

  // Takes in the headers of a success.
  void begin() {
    has_begun_ = true;
    std::string version = header("ETag");
    if (version.empty()) version = header("Last-Modified");
    if (status() == 200) {
      body_.clear();
      response_.object_bytes = parse_number<std::int64_t>(header("Content-Length")).value_or(-1);
      const bool needs_size = request_.length && !request_.wants_size_only;
      if (request_.offset > 0 || (needs_size && response_.object_bytes < 0))
        throw Error(request_.location + ": the server does not answer range requests");
    } else {
      const std::string range = header("Content-Range");
      const auto total = parse_number<std::int64_t>(range.substr(range.rfind('/') + 1));
      if (!total || *total < 0 || !range.starts_with(fmt::format("bytes {}-", next_offset())))
        throw Error(fmt::format("{}: the server sent another range: {}", request_.location, range));
      if (body_.size() > 0 && (version != response_.version || *total != response_.object_bytes)) {
        body_.clear();
        problem_ = "it changed while it was read";
      }
      response_.object_bytes = *total;
    }
    response_.version = version;
    if (!request_.length) check_size(response_.object_bytes);
    body_.expect(expected_bytes());
  }

  void check_size(std::int64_t bytes) const {
    if (bytes <= request_.limit_bytes) return;
    throw FileError(request_.location,
                    fmt::format("has more than the limit of {} bytes", request_.limit_bytes));
  }

  // Negative if unknown.
  std::int64_t expected_bytes() const {
    return std::min(request_.length.value_or(INT64_MAX), response_.object_bytes - request_.offset);
  }

  // Returns whether to go on.
  bool receive(std::string_view data) {
    if (!is_success()) {
      error_body_ += data.substr(0, kLongestErrorBody - error_body_.size());
      return true;
    }
    if (!has_begun_) begin();
    if (!problem_.empty()) return false;
    const std::size_t room = request_.length.value_or(INT64_MAX) - body_.size();
    if (!body_.append(data.substr(0, room)))
      throw Error(request_.location + ": the server sent more bytes than it announced");
    if (!request_.length) check_size(body_.size());
    has_enough_ = data.size() > room;
    return !has_enough_;
  }

  Outcome judge_body() {
    if (request_.wants_size_only) return {};
    if (response_.object_bytes < 0) response_.object_bytes = body_.size();
    if (body_.size() >= expected_bytes()) return {};
    return {.passing_problem = "the answer ended early"};
  }

  Outcome judge_status() {
    const long code = status();
    response_.is_unchanged = code == 304 && !request_.unless_version.empty();
    // No range fits an empty object.
    if (response_.is_unchanged || (code == 416 && next_offset() == 0)) return {};
    const char* target = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &target);
    if (target != nullptr && request_.aws == nullptr) return {.redirect = target};
    std::string reason = fmt::format("the server answered {}", code);
    if (request_.aws != nullptr) {
      const S3Refusal refusal = read_s3_refusal(code, error_body_, *request_.aws);
      reason += refusal.words;
      if (refusal.lacks_bucket)
        throw Error(fmt::format("{}: the bucket does not exist: {}", request_.location, reason));
    }
    if (code >= 500 || code == 408 || code == 429) return {.passing_problem = reason};
    if (code == 404 || code == 410) throw UnreadableFile(request_.location, "not found: " + reason);
    // Credentials are the machine's own, and they expire. A listing comes first, so one that is
    // refused shows a job that was set up wrongly.
    if ((code == 401 || code == 403) && !is_listing())
      throw MachineError(fmt::format("{}: {}", request_.location, reason));
    throw Error(fmt::format("{}: {}", request_.location, reason));
  }

  // libcurl would report a lack of descriptors as a server that cannot be reached.
  static curl_socket_t on_open_socket(void* user, curlsocktype /*purpose*/, curl_sockaddr* peer) {
    const int number = socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
    if (number < 0 && errno != EAFNOSUPPORT)
      static_cast<CurlExchange*>(user)->socket_error_ = errno;
    return number;
  }

  static std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* user) {
    auto& self = *static_cast<CurlExchange*>(user);
    try {
      return self.receive({data, size}) ? size : CURL_WRITEFUNC_ERROR;
    } catch (...) {
      self.failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  CURL* curl_;
  const HttpRequest& request_;
  HttpResponse& response_;
  ResponseBody& body_;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::string error_body_;
  std::string problem_;
  std::exception_ptr failure_;  // It must not unwind through libcurl.
  int socket_error_ = 0;
  bool has_begun_ = false;
  bool has_enough_ = false;
};

}  // namespace

std::unique_ptr<Exchange> Exchange::make(const HttpRequest& request, HttpResponse& response,
                                         ResponseBody& body) {
  return std::make_unique<CurlExchange>(request, response, body);
}

}  // namespace headrace
