#include "net/dispatch/dispatcher.h"

#include <future>

#include "graph/serialize.h"
#include "net/dispatch/dispatch.h"
#include "net/dispatch/node_finder.h"
#include "net/dispatch/node_link.h"

namespace headrace::net {
namespace {

DispatchRules rules_of(const PartRequest& part, const DispatchOptions& options) {
  return {{serialize(part.graph), options.optimize, spell_out(options.nodes),
           options.trace != nullptr, options.audit_share, options.share},
          options.plugins,
          options.wait,
          options.trace};
}

// Gives a Dispatch its thread, its sockets and its clock. The public functions are called from
// other threads. `run` leaves its step in `inbox_`, and the loop's thread takes it from there.
class Dispatcher final : public RemotePart {
 public:
  Dispatcher(const PartRequest& part, const DispatchOptions& options)
      : cancelled_(options.cancelled),
        dispatch_(part, rules_of(part, options),
                  {.clock = &loop_.clock(),
                   .dial =
                       [this, key = options.key, pool = options.pool](const Address& address,
                                                                      Link::Handlers handlers) {
                         return NodeLink::dial(loop_, address, key, pool, std::move(handlers));
                       },
                   .wake = [this] { advance_soon(); }}) {
    finder_.emplace(options.nodes,
                    [this](const std::vector<Address>& addresses, const std::string& unresolved) {
                      loop_.post([=, this] { dispatch_.set_addresses(addresses, unresolved); });
                    });
    // This comes last, so that the loop never calls into an object whose constructor has thrown.
    loop_.post([this] {
      loop_.every(kTickInterval, [this] {
        dispatch_.tick(is_wanted_);
        publish();
      });
    });
  }
  ~Dispatcher() override { Dispatcher::stop(); }

  void wait_until_ready() { ready_.get_future().get(); }

  const Dataset* dataset() const override { return dataset_ ? &*dataset_ : nullptr; }
  std::int64_t capacity() const override { return capacity_; }
  std::vector<Profile> profiles() const override { return dispatch_.reports().profiles(); }
  void set_wanted(bool is_wanted) override { is_wanted_ = is_wanted; }

  void run(std::shared_ptr<StageWork> work, std::function<void()> done) override {
    const std::scoped_lock lock(inbox_mutex_);
    if (is_stopped_) return;
    inbox_.emplace_back(std::move(work), std::move(done));
    advance_soon();
  }

  void stop() override {
    finder_.reset();
    loop_.stop();
    const std::scoped_lock lock(inbox_mutex_);
    is_stopped_ = true;
    dispatch_.close();
    inbox_.clear();
  }

 private:
  void advance_soon() {
    if (is_advance_posted_.exchange(true)) return;
    loop_.post([this] {
      is_advance_posted_ = false;
      {
        const std::scoped_lock lock(inbox_mutex_);
        for (auto& [work, done] : std::exchange(inbox_, {}))
          dispatch_.submit(std::move(work), std::move(done));
      }
      // Stored before `advance` delivers steps, since each delivery makes the consumer ask for the
      // capacity.
      capacity_ = dispatch_.capacity();
      dispatch_.advance();
      publish();
    });
  }

  void publish() {
    capacity_ = dispatch_.capacity();
    if (has_answered_) return;
    try {
      if (cancelled_ != nullptr && *cancelled_) throw Error("the job was cancelled");
      dispatch_.throw_if_failed();
      if (!dispatch_.has_started()) return;
      dataset_ = dispatch_.dataset();
      ready_.set_value();
    } catch (const Error&) {
      ready_.set_exception(std::current_exception());
    }
    has_answered_ = true;
  }

  EventLoop loop_;  // Declared first, so that it outlives the sockets that use it.
  const std::atomic<bool>* cancelled_;
  Dispatch dispatch_;
  std::optional<NodeFinder> finder_;

  std::mutex inbox_mutex_;
  std::vector<std::pair<std::shared_ptr<StageWork>, std::function<void()>>> inbox_;
  bool is_stopped_ = false;

  std::promise<void> ready_;
  bool has_answered_ = false;
  std::optional<Dataset> dataset_;
  std::atomic<std::int64_t> capacity_ = 0;
  std::atomic<bool> is_wanted_ = true;
  std::atomic<bool> is_advance_posted_ = false;
};

}  // namespace

std::unique_ptr<RemotePart> dispatch_to_nodes(const PartRequest& part,
                                              const DispatchOptions& options) {
  auto dispatcher = std::make_unique<Dispatcher>(part, options);
  dispatcher->wait_until_ready();
  return dispatcher;
}

}  // namespace headrace::net
