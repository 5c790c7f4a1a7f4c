#include "storage/remote/http.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/system/environment.h"
#include "storage/remote/connections.h"
#include "storage/remote/exchange.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

constexpr int kMostRedirects = 5;
// A server that has never answered is more likely mistyped than restarting.
constexpr auto kPatienceAtFirst = 5s;
constexpr auto kLongestSilence = 15s;
constexpr auto kFirstPause = 50ms;
constexpr auto kLongestPause = 2000ms;

}  // namespace

// One request, through its redirects and retries.
class HttpClient::Fetch final : public Transfer {
 public:
  Fetch(HttpClient& client, HttpRequest request, ReadReady ready)
      : client_(&client),
        request_(std::move(request)),
        body_(request_.place),
        ready_(std::move(ready)) {}

  std::future<HttpResponse> future() { return result_.get_future(); }

  bool is_cancelled() const override {
    return client_->cancelled_ != nullptr && *client_->cancelled_;
  }

  void* begin_try() override {
    // The wait for a free connection is not the server's fault.
    last_progress_ += Clock::now() - due_;
    exchange_ = Exchange::make(request_, response_, body_);
    return exchange_->prepare(std::clamp(client_->patience_, 1s, kLongestSilence),
                              client_->certificates_, is_retry_);
  }

  std::optional<Clock::duration> end_try(int result) override {
    const Exchange::Outcome outcome = exchange_->judge(result);
    if (exchange_->status() != 0) client_->has_had_answer_ = true;
    exchange_.reset();
    due_ = Clock::now();
    if (!outcome.redirect.empty()) {
      follow(outcome.redirect);
      return Clock::duration();
    }
    if (!outcome.passing_problem.empty()) return pause_after(outcome.passing_problem);
    response_.body = body_.finish();
    return std::nullopt;
  }

  // From here on the client may be gone.
  void end(std::exception_ptr failure) override {
    exchange_.reset();
    failure ? result_.set_exception(std::move(failure)) : result_.set_value(std::move(response_));
    ready_();
  }

  const std::string& name() const override { return request_.location; }

 private:
  void follow(const std::string& redirect) {
    if (++redirects_ > kMostRedirects)
      throw Error(request_.location + ": the server redirects again and again");
    client_->access_.check_url(redirect);
    request_.url = redirect;
  }

  Clock::duration pause_after(const std::string& problem) {
    if (body_.size() > most_received_) {
      most_received_ = body_.size();
      last_progress_ = Clock::now();
      next_pause_ = kFirstPause;
    }
    const auto patience = client_->has_had_answer_ ? client_->patience_
                                                   : std::min(client_->patience_, kPatienceAtFirst);
    if (Clock::now() - last_progress_ >= patience) {
      throw MachineError(fmt::format("{}: gave up at byte {} after trying for {} s: {}",
                                     request_.location, request_.offset + body_.size(),
                                     patience.count(), problem));
    }
    is_retry_ = true;
    // By a random share, so that a server that comes back is not met by all requests at once.
    const auto pause = next_pause_ * (50 + std::random_device()() % 51) / 100;
    next_pause_ = std::min(2 * next_pause_, kLongestPause);
    due_ += pause;
    return pause;
  }

  HttpClient* client_;
  HttpRequest request_;
  HttpResponse response_;
  ResponseBody body_;
  std::unique_ptr<Exchange> exchange_;  // Of the try that is running.
  ReadReady ready_;
  std::promise<HttpResponse> result_;

  Clock::time_point due_ = Clock::now();  // Of the next try.
  Clock::time_point last_progress_ = due_;
  std::int64_t most_received_ = 0;
  std::chrono::milliseconds next_pause_ = kFirstPause;
  int redirects_ = 0;
  bool is_retry_ = false;
};

HttpClient::HttpClient(FileAccess access, const std::atomic<bool>* cancelled)
    : access_(std::move(access)),
      cancelled_(cancelled),
      patience_(environment_count("HEADRACE_STORAGE_PATIENCE", 120, 1'000'000)),
      certificates_(environment_text("AWS_CA_BUNDLE", environment_text("SSL_CERT_FILE"))) {}

std::future<HttpResponse> HttpClient::start(HttpRequest request, ReadReady ready) {
  access_.check_url(request.location);
  auto fetch = std::make_unique<Fetch>(*this, std::move(request), std::move(ready));
  std::future<HttpResponse> future = fetch->future();
  const std::scoped_lock lock(mutex_);
  if (!connections_) connections_ = Connections::of_process();
  connections_->start(std::move(fetch));
  return future;
}

}  // namespace headrace
