#include "core/system/memory_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "core/error.h"

namespace headrace {
namespace {

// The running samples of an oldest step may hold this much beyond a full budget. Otherwise a step
// whose outputs alone fill the budget would run on one thread.
constexpr std::int64_t kWorkingRoomBytes = 32 << 20;

MemoryClaim*& claim_of_thread() {
  thread_local MemoryClaim* claim = nullptr;
  return claim;
}

}  // namespace

// An account's state. It is a separate object because charges can outlive the account. The mutex of
// MemoryBooks guards it.
struct MemoryTab {
  std::shared_ptr<MemoryBooks> books;
  const void* job = nullptr;
  std::int64_t order = 0;
  std::int64_t bytes = 0;
  bool is_open = true;
};

struct MemoryBooks {
  struct Sleeper {
    std::shared_ptr<MemoryTab> tab;
    std::int64_t bytes = 0;
    std::function<void()> resume;
  };
  using Accounts = std::map<std::int64_t, std::weak_ptr<MemoryAccount>>;  // By order.

  bool is_oldest(const MemoryTab& tab) const {
    const auto job = open.find(tab.job);
    return job == open.end() || tab.order <= job->second.begin()->first;
  }
  bool has_room(const MemoryTab& tab, std::int64_t bytes) const {
    return used - running + bytes <= limit || is_oldest(tab);
  }
  bool fits_now(const MemoryTab& tab, std::int64_t bytes) const {
    return used + bytes <= limit || (running + bytes <= kWorkingRoomBytes && is_oldest(tab));
  }
  void add(MemoryTab& tab, std::int64_t bytes) {
    if (!tab.is_open) return;
    tab.bytes += bytes;
    used += bytes;
    peak = std::max(peak, used);
  }

  // Resumes the sleepers that now have room. It releases the lock first, since a sleeper's callback
  // may hold the last reference to an account, whose destructor takes the lock.
  void wake(std::unique_lock<std::mutex>& lock) {
    std::list<Sleeper> woken;
    for (auto sleeper = sleepers.begin(); sleeper != sleepers.end();) {
      const auto current = sleeper++;
      if (is_stopped || has_room(*current->tab, current->bytes))
        woken.splice(woken.end(), sleepers, current);
    }
    const bool resumes = !is_stopped;
    lock.unlock();
    changed.notify_all();
    if (!resumes) return;
    for (const Sleeper& sleeper : woken) sleeper.resume();
  }

  std::int64_t limit = 0;
  std::int64_t machine = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<const void*, Accounts> open;  // By job. None is empty.
  std::list<Sleeper> sleepers;
  std::int64_t used = 0;
  std::int64_t running = 0;  // The part of `used` that running samples took.
  std::int64_t peak = 0;
  std::int64_t claim_count = 0;
  const MemoryClaim* overdrawer = nullptr;
  bool is_stopped = false;
};

MemoryAccount::~MemoryAccount() {
  MemoryBooks& books = *tab_->books;
  std::unique_lock lock(books.mutex);
  books.add(*tab_, -tab_->bytes);
  tab_->is_open = false;
  // While this destructor waited for the lock, a new account may have been opened for the same
  // step. Its entry must stay.
  if (const auto job = books.open.find(tab_->job); job != books.open.end()) {
    const auto entry = job->second.find(tab_->order);
    if (entry != job->second.end() && entry->second.expired()) job->second.erase(entry);
    if (job->second.empty()) books.open.erase(job);
  }
  books.wake(lock);
}

bool MemoryAccount::has_room(std::int64_t bytes) const {
  const std::scoped_lock lock(tab_->books->mutex);
  return tab_->books->has_room(*tab_, bytes);
}

void MemoryAccount::when_room(std::int64_t bytes, std::function<void()> resume) const {
  const std::shared_ptr<MemoryBooks> books = tab_->books;  // `resume` may close this account.
  std::unique_lock lock(books->mutex);
  books->sleepers.push_back({tab_, bytes, std::move(resume)});
  books->wake(lock);
}

MemoryBudget::MemoryBudget(std::int64_t limit_bytes, std::int64_t machine_bytes)
    : books_(std::make_shared<MemoryBooks>()) {
  books_->limit = std::min(limit_bytes, machine_bytes);
  books_->machine = machine_bytes;
}

std::shared_ptr<MemoryAccount> MemoryBudget::account(const void* job, std::int64_t order) {
  const std::scoped_lock lock(books_->mutex);
  std::weak_ptr<MemoryAccount>& entry = books_->open[job][order];
  std::shared_ptr<MemoryAccount> account = entry.lock();
  if (!account) {
    entry = account =
        std::make_shared<MemoryAccount>(std::make_shared<MemoryTab>(MemoryTab{books_, job, order}));
  }
  return account;
}

std::int64_t MemoryBudget::limit_bytes() const { return books_->limit; }

std::int64_t MemoryBudget::peak_bytes() const {
  const std::scoped_lock lock(books_->mutex);
  return books_->peak;
}

void MemoryBudget::stop() {
  std::unique_lock lock(books_->mutex);
  books_->is_stopped = true;
  books_->wake(lock);
}

MemoryClaim::MemoryClaim(const MemoryAccount& account, WhenFull when_full,
                         const std::atomic<bool>* cancelled)
    : tab_(account.tab_), when_full_(when_full), cancelled_(cancelled) {
  claim_of_thread() = this;
}

MemoryClaim::~MemoryClaim() {
  claim_of_thread() = nullptr;
  if (number_ == 0) return;
  MemoryBooks& books = *tab_->books;
  {
    const std::scoped_lock lock(books.mutex);
    books.running -= bytes_;
    if (books.overdrawer == this) books.overdrawer = nullptr;
  }
  books.changed.notify_all();
}

bool MemoryClaim::is_active() { return claim_of_thread() != nullptr; }

void MemoryClaim::admit(std::int64_t bytes) {
  MemoryBooks& books = *tab_->books;
  std::unique_lock lock(books.mutex);
  if (number_ == 0) number_ = ++books.claim_count;
  const std::int64_t wanted = bytes_ + bytes;
  while (when_full_ != WhenFull::overdraw && !books.fits_now(*tab_, bytes)) {
    const bool is_cancelled = cancelled_ != nullptr && *cancelled_;
    if (is_cancelled || (when_full_ == WhenFull::postpone && !books.has_room(*tab_, wanted))) {
      wanted_bytes_ = wanted;
      throw Postponed{};
    }
    if (const std::int64_t needed = tab_->bytes + bytes; needed > books.machine) {
      throw MachineError(
          fmt::format("out of memory: its step needs at least {} MiB, and this process may use {}",
                      needed >> 20, books.machine >> 20));
    }
    // The sample that overdraws never waits, so the others always have one to wait for.
    if (books.overdrawer == nullptr) books.overdrawer = this;
    if (books.overdrawer == this) break;
    books.changed.wait(lock);
  }
  books.add(*tab_, bytes);
  books.running += bytes;
  bytes_ += bytes;
}

MemoryCharge::MemoryCharge(std::int64_t bytes) {
  MemoryClaim* claim = claim_of_thread();
  if (claim == nullptr || bytes <= 0) return;
  claim->admit(bytes);
  tab_ = claim->tab_;
  bytes_ = bytes;
  claim_number_ = claim->number_;
}

MemoryCharge::~MemoryCharge() {
  if (bytes_ == 0) return;
  MemoryBooks& books = *tab_->books;
  std::unique_lock lock(books.mutex);
  books.add(*tab_, -bytes_);
  MemoryClaim* claim = claim_of_thread();
  if (claim != nullptr && claim->tab_ == tab_ && claim->number_ == claim_number_) {
    claim->bytes_ -= bytes_;
    books.running -= bytes_;
  }
  books.wake(lock);
}

void MemoryCharge::raise_to(std::int64_t bytes) {
  if (bytes_ == 0 || bytes <= bytes_) return;
  const std::int64_t more = bytes - std::exchange(bytes_, bytes);
  const std::scoped_lock lock(tab_->books->mutex);
  tab_->books->add(*tab_, more);
  tab_->books->running += more;
  claim_of_thread()->bytes_ += more;
}

}  // namespace headrace
