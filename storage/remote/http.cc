#include "storage/remote/http.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/system/environment.h"
#include "storage/remote/connections.h"
#include "storage/remote/exchange.h"
#include "storage/remote/routes.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

constexpr int kMostRedirects = 5;
// A server that has never answered is more likely mistyped than restarting.
constexpr auto kPatienceAtFirst = 5s;
constexpr auto kLongestSilence = 15s;
constexpr auto kFirstPause = 50ms;
constexpr auto kLongestPause = 2000ms;
constexpr auto kLookAgainAfter = 5ms;
constexpr int kMostMends = 3;
// A wait that the server asks for does not use up the patience, unless it asks again and again.
constexpr std::chrono::seconds kLongestAskedWait = 10min;
constexpr int kMostAskedWaits = 5;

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

  Clock::duration get_ready() override {
    Routes& routes = *client_->routes_;
    if (url_.empty()) {
      std::optional<std::string> target = routes.target_of(request_.url);
      if (!target) return kLookAgainAfter;
      url_ = std::move(*target);
      may_be_outdated_ = url_ != request_.url;
    }
    if (const Clock::duration left = routes.pause_left(url_); left > 0s) {
      if (url_ == request_.url) url_.clear();  // Another request may learn its target meanwhile.
      return left;
    }
    attempt_ = {.url = url_, .unpacks = attempt_.unpacks};
    try {
      const bool is_signed =
          request_.service == nullptr || request_.service->sign(request_, attempt_);
      return is_signed ? 0ms : kLookAgainAfter;
    } catch (const MachineError& error) {
      last_progress_ += Clock::now() - std::exchange(due_, Clock::now());
      return pause_after(error.what());
    }
  }

  void* begin_try() override {
    // The wait for a free connection, for credentials or for a pause's end is no lack of progress.
    last_progress_ += Clock::now() - due_;
    exchange_ = Exchange::make(request_, attempt_, response_, body_);
    return exchange_->prepare(std::clamp(client_->patience_, 1s, kLongestSilence), client_->trust_,
                              is_retry_);
  }

  std::optional<Clock::duration> end_try(int result) override {
    using enum Exchange::Outcome::Kind;
    const Exchange::Outcome outcome = exchange_->judge(result);
    if (exchange_->status() != 0) client_->has_had_answer_ = true;
    exchange_.reset();
    due_ = Clock::now();
    const bool is_excused = outcome.asked_wait > 0s && ++asked_waits_ <= kMostAskedWaits;
    if (is_excused || (outcome.asked_wait > 0s && outcome.kind != passing))
      client_->routes_->pause(url_, std::min(outcome.asked_wait, kLongestAskedWait));
    if (outcome.kind == whole) {
      response_.body = body_.finish();
      return std::nullopt;
    }
    if (outcome.kind == redirected) {
      follow(outcome.text);
    } else if (outcome.kind == packed) {
      attempt_.unpacks = true;
    } else if (may_be_outdated_ && !is_excused && (outcome.kind == refused || is_retry_)) {
      ask_origin_again();
    } else if (outcome.is_mended && ++mends_ <= kMostMends) {
      return 0s;
    } else if (outcome.kind == refused) {
      std::rethrow_exception(outcome.error);
    } else if (!is_excused) {
      may_be_outdated_ = url_ != request_.url;
      return pause_after(outcome.text);
    }
    return 0s;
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
    if (request_.service == nullptr || !request_.service->serves_by_redirect())
      client_->access_.check_url(redirect);
    url_ = redirect;
    // A file that is read in ranges is asked for again and again.
    if (request_.length) client_->routes_->remember(request_.url, redirect);
  }

  // A redirect's target is often signed for a short time only.
  void ask_origin_again() {
    url_ = client_->routes_->forget(request_.url, url_) ? request_.url : "";
    may_be_outdated_ = false;
    redirects_ = 0;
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
  std::string url_;               // After any redirects. Empty until the routes have been asked.
  bool may_be_outdated_ = false;  // `url_` comes from a redirect that was not just received.
  Attempt attempt_;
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
  int mends_ = 0;
  int asked_waits_ = 0;
  bool is_retry_ = false;
};

HttpClient::HttpClient(FileAccess access, const std::atomic<bool>* cancelled, Routes& routes)
    : access_(std::move(access)),
      cancelled_(cancelled),
      routes_(&routes),
      patience_(environment_count("HEADRACE_STORAGE_PATIENCE", 120, 1'000'000)),
      trust_(find_trust()) {}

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
