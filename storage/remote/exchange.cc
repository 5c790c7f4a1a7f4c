#include "storage/remote/exchange.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "core/file.h"
#include "core/system/text.h"
#include "storage/location.h"
#include "storage/remote/listing.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestErrorBody = 4096;

using Kind = Exchange::Outcome::Kind;

// Some uploaders put a character set there, which is no coding.
bool is_coding(const std::string& header) {
  constexpr std::array kCodings = {"gzip", "x-gzip", "deflate", "br", "zstd"};
  return std::ranges::count(kCodings, lowercase(trim(header))) > 0;
}

// A field of a header such as `RateLimit: "resolvers";r=0;t=55`.
std::optional<std::int32_t> field_of(const std::string& header, std::string_view start) {
  for (const std::string& part : split(header.substr(0, header.find(',')), ';')) {
    if (trim(part).starts_with(start))
      return parse_number<std::int32_t>(trim(part).substr(start.size()));
  }
  return std::nullopt;
}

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
  CurlExchange(const HttpRequest& request, const Attempt& attempt, HttpResponse& response,
               ResponseBody& body)
      : curl_(new_handle()),
        request_(request),
        attempt_(attempt),
        response_(response),
        body_(body) {}
  ~CurlExchange() override {
    curl_easy_cleanup(curl_);
    curl_slist_free_all(headers_);
  }

  void* prepare(std::chrono::seconds silence, const Trust& trust, bool is_retry) override {
    configure(silence);
    choose_authorities(trust);
    request_.upload ? prepare_upload() : prepare_download();
    for (const std::string& line : attempt_.headers) add_header(line);
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers_);
    // The other kept connections may be as dead as the one that failed.
    if (is_retry) curl_easy_setopt(curl_, CURLOPT_FRESH_CONNECT, 1L);
    return curl_;
  }

  Outcome judge(int result) override {
    const auto code = static_cast<CURLcode>(result);
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_OK && is_success() && request_.upload) return {};
    if (code == CURLE_OK && is_success() && !has_begun_) begin();
    if (is_packed_) return {Kind::packed};
    if (!problem_.empty()) return {Kind::passing, problem_};
    if (code != CURLE_OK && !has_enough_) return judge_failure(code);
    Outcome outcome = is_success() ? judge_body() : judge_status();
    outcome.asked_wait = asked_wait();
    return outcome;
  }

  long status() const override {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

 private:
  bool is_success() const {
    return status() == 200 || status() == 206 || (request_.upload && status() / 100 == 2);
  }
  std::int64_t next_offset() const { return request_.offset + body_.size(); }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                   : "";
  }

  void add_header(const std::string& line) {
    if (line.find_first_of("\r\n") != std::string::npos)
      throw Error(request_.location + ": a token or a key has a line break in it");
    curl_slist* longer = curl_slist_append(headers_, line.c_str());
    if (longer == nullptr) throw MachineError(request_.location + ": out of memory");
    headers_ = longer;
  }

  void choose_authorities(const Trust& trust) {
    has_authorities_ = !trust.file.empty() || !trust.folder.empty();
    curl_easy_setopt(curl_, CURLOPT_CAINFO, trust.file.empty() ? nullptr : trust.file.c_str());
    // With a folder, which Debian's build names, libcurl parses the file for every connection.
    curl_easy_setopt(curl_, CURLOPT_CAPATH, trust.folder.empty() ? nullptr : trust.folder.c_str());
  }

  void configure(std::chrono::seconds silence) {
    const long seconds = silence.count();
    curl_easy_setopt(curl_, CURLOPT_URL, attempt_.url.c_str());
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
    // A key may hold `/../`.
    if (is_in_bucket(request_.location)) curl_easy_setopt(curl_, CURLOPT_PATH_AS_IS, 1L);
  }

  void prepare_upload() {
    curl_easy_setopt(curl_, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl_, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(*request_.upload)});
    curl_easy_setopt(curl_, CURLOPT_POSTFIELDS, request_.upload->data());
    add_header("Content-Type: application/octet-stream");
    if (has_shared_signature(attempt_.url)) add_header("x-ms-blob-type: BlockBlob");
  }

  void prepare_download() {
    if (attempt_.unpacks) curl_easy_setopt(curl_, CURLOPT_ACCEPT_ENCODING, "");
    // Ranges count in packed bytes, and a weak tag does not promise that two answers have the same.
    if (attempt_.unpacks || response_.version.starts_with("W/")) body_.clear();
    if (request_.length || next_offset() > 0) {
      add_header(fmt::format(
          "Range: bytes={}-{}", next_offset(),
          request_.length ? std::to_string(request_.offset + *request_.length - 1) : ""));
    }
    if (const std::string& known = request_.unless_version;
        !known.empty() && request_.fixed_version.empty())
      add_header((known.ends_with(" GMT") ? "If-Modified-Since: " : "If-None-Match: ") + known);
  }

  // Takes in the headers of a success.
  void begin() {
    has_begun_ = true;
    // Only a whole file is unpacked. A shard such as `a.tar.gz` is often served with that header,
    // and its reader unpacks it.
    const bool has_coding = !request_.length && is_coding(header("Content-Encoding"));
    is_packed_ = has_coding && !attempt_.unpacks;
    if (is_packed_) return;
    if (request_.is_listing) response_.link = header("Link");
    std::string version = request_.fixed_version;
    if (version.empty()) version = header("ETag");
    if (version.empty()) version = header("Last-Modified");
    if (status() == 200) {
      body_.clear();
      response_.object_bytes = parse_number<std::int64_t>(header("Content-Length")).value_or(-1);
      if (has_coding) response_.object_bytes = -1;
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
    if (!is_success() || request_.upload) {
      error_body_ += data.substr(0, kLongestErrorBody - error_body_.size());
      return true;
    }
    if (!has_begun_) begin();
    if (is_packed_ || !problem_.empty()) return false;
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
    return {Kind::passing, "the answer ended early"};
  }

  Outcome judge_failure(CURLcode code) const {
    if (socket_error_ != 0 && code == CURLE_COULDNT_CONNECT) {
      return {Kind::passing,
              "cannot open a socket: " + std::generic_category().message(socket_error_)};
    }
    const std::string reason = message_[0] != 0 ? message_.data() : curl_easy_strerror(code);
    if (is_passing(code)) return {Kind::passing, reason};
    if (code == CURLE_PEER_FAILED_VERIFICATION && !has_authorities_)
      throw Error(fmt::format("{}: {}", request_.location, kNoCertificates));
    if (code == CURLE_BAD_CONTENT_ENCODING)
      throw FileError(request_.location, "its Content-Encoding cannot be undone: " + reason);
    if (code == CURLE_OUT_OF_MEMORY || code == CURLE_FAILED_INIT)
      throw MachineError(fmt::format("{}: {}", request_.location, reason));
    throw Error(fmt::format("{}: {}", request_.location, reason));
  }

  // The Hub says how many requests are left, so the wait can begin before one is refused.
  std::chrono::seconds asked_wait() const {
    curl_off_t seconds = 0;
    if (status() == 429 || status() == 503)
      curl_easy_getinfo(curl_, CURLINFO_RETRY_AFTER, &seconds);
    const std::string limit = header("RateLimit");
    if (seconds == 0 && !limit.empty() && (status() == 429 || field_of(limit, "r=") == 0))
      seconds = field_of(limit, "t=").value_or(0);
    return std::chrono::seconds(seconds);
  }

  std::exception_ptr error_for(const std::string& reason, const Diagnosis& diagnosis) const {
    const long code = status();
    const std::string& location = request_.location;
    if (!diagnosis.job_fault.empty())
      return std::make_exception_ptr(
          Error(fmt::format("{}: {}: {}", location, diagnosis.job_fault, reason)));
    if (code == 416) return std::make_exception_ptr(FileError(location, "has become shorter"));
    if (code == 404 || code == 410)
      return std::make_exception_ptr(UnreadableFile(location, "not found: " + reason));
    // Credentials are the machine's own, and they expire. A listing comes first, so one that is
    // refused shows a job that was set up wrongly.
    const std::string message = fmt::format("{}: {}", location, reason);
    if ((code == 401 || code == 403 || diagnosis.is_mended) && !request_.is_listing)
      return std::make_exception_ptr(AccessRefused(message));
    return std::make_exception_ptr(Error(message));
  }

  Outcome judge_status() {
    const long code = status();
    response_.is_unchanged = code == 304 && !request_.unless_version.empty();
    // No range fits an empty object.
    if (response_.is_unchanged || (code == 416 && next_offset() == 0)) return {};
    const char* target = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &target);
    Service* service = request_.service;
    if (target != nullptr && (service == nullptr || service->serves_by_redirect()))
      return {Kind::redirected, target};
    const Diagnosis diagnosis =
        service == nullptr
            ? Diagnosis{StoreError::parse(error_body_).words()}
            : service->diagnose(request_, attempt_, {code, error_body_, [this](const char* name) {
                                                       return header(name);
                                                     }});
    const std::string reason = fmt::format("the server answered {}{}", code, diagnosis.words);
    if (code >= 500 || code == 408 || code == 429 || diagnosis.is_passing)
      return {Kind::passing, reason, nullptr, diagnosis.is_mended};
    return {Kind::refused, "", error_for(reason, diagnosis), diagnosis.is_mended};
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
  const Attempt& attempt_;
  HttpResponse& response_;
  ResponseBody& body_;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::string error_body_;
  std::string problem_;
  std::exception_ptr failure_;  // It must not unwind through libcurl.
  int socket_error_ = 0;
  bool has_authorities_ = false;
  bool has_begun_ = false;
  bool is_packed_ = false;
  bool has_enough_ = false;
};

}  // namespace

std::unique_ptr<Exchange> Exchange::make(const HttpRequest& request, const Attempt& attempt,
                                         HttpResponse& response, ResponseBody& body) {
  return std::make_unique<CurlExchange>(request, attempt, response, body);
}

}  // namespace headrace
