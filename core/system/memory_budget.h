#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

// The hard limit on the memory that steps hold: their outputs, and the scratch of running samples.
//
// Each step has an account, and each running sample a claim on it. Buffer pools charge the claim of
// the calling thread before they allocate, so a decoder is admitted by the size in its header.
// Say the budget is 256 MiB, step 7 is the oldest, and samples ask for memory in this order:
//
//   A, of step 7, for 200 MiB   It fits.
//   B, of step 7, for 400 MiB   It does not, but one sample at a time may overdraw, so that there
//                               is always progress. The peak is the budget and that one sample.
//   C, of step 7, for 100 MiB   Its thread waits until B ends.
//   D, of step 8, for 400 MiB   It would not fit even if all running samples ended. Waiting could
//                               leave step 7 without threads, so D is postponed: it gives up its
//                               thread, and runs again when it fits or step 8 is the oldest.
//
// The oldest step is never postponed, so one that is larger than the budget runs alone.

namespace headrace {

struct MemoryBooks;
struct MemoryTab;

// The memory that one step holds. Destroying the account takes all of it off the budget, even
// buffers that are still alive, since batches that the consumer keeps must never stall a job.
class MemoryAccount {
 public:
  explicit MemoryAccount(std::shared_ptr<MemoryTab> tab) : tab_(std::move(tab)) {}
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  ~MemoryAccount();

  // True if this is its job's oldest step, or if `bytes` would fit in the budget once all running
  // samples had ended and were no longer counted.
  bool has_room(std::int64_t bytes) const;
  // Calls `resume` once `has_room(bytes)` holds, either before returning or later on another
  // thread. `resume` must be quick.
  void when_room(std::int64_t bytes, std::function<void()> resume) const;

 private:
  friend class MemoryClaim;
  std::shared_ptr<MemoryTab> tab_;
};

// Thread-safe. Accounts and charges may outlive it.
class MemoryBudget {
 public:
  // A step that alone needs more than `machine_bytes` gets a MachineError instead of overdrawing.
  MemoryBudget(std::int64_t limit_bytes, std::int64_t machine_bytes);

  // The account of a job's step. Calls with the same arguments share it while it is open.
  std::shared_ptr<MemoryAccount> account(const void* job, std::int64_t order);
  std::int64_t limit_bytes() const;
  std::int64_t peak_bytes() const;
  // Drops the `when_room` callbacks without calling them, both those that wait and any later ones.
  void stop();

 private:
  std::shared_ptr<MemoryBooks> books_;
};

// While it lives, the memory that its thread takes is charged to an account, which must outlive it.
class MemoryClaim {
 public:
  // What a charge does when the budget is full. Only work that can run again may be postponed.
  enum class WhenFull : std::uint8_t { postpone, wait, overdraw };
  // Thrown to postpone a sample. It is not a std::exception, so that an operator which catches
  // errors lets it through.
  struct Postponed {};

  // Once `cancelled` is set, a charge that does not fit is postponed whatever `when_full` says.
  MemoryClaim(const MemoryAccount& account, WhenFull when_full,
              const std::atomic<bool>* cancelled = nullptr);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

  static bool is_active();
  // After a postponement, the bytes that the sample held plus those that it asked for. Otherwise 0.
  std::int64_t wanted_bytes() const { return wanted_bytes_; }

 private:
  friend class MemoryCharge;
  void admit(std::int64_t bytes);

  const std::shared_ptr<MemoryTab>& tab_;
  WhenFull when_full_;
  const std::atomic<bool>* cancelled_;
  std::int64_t number_ = 0;  // Given at its first charge.
  std::int64_t bytes_ = 0;
  std::int64_t wanted_bytes_ = 0;
};

// Charges bytes to the calling thread's claim, and does nothing on a thread without one. The
// destructor refunds them, and may run on any thread.
class MemoryCharge {
 public:
  // May wait. Throws MemoryClaim::Postponed or MachineError.
  explicit MemoryCharge(std::int64_t bytes);
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  // Raises the charge for a buffer that turned out larger than was asked for. Call it on the thread
  // that made the charge. It never waits.
  void raise_to(std::int64_t bytes);
  // Skips the refund. A forked child needs that, since a thread of its parent may have held the
  // budget's lock at the fork.
  void abandon() { bytes_ = 0; }

 private:
  std::shared_ptr<MemoryTab> tab_;
  std::int64_t bytes_ = 0;
  std::int64_t claim_number_ = 0;
};

}  // namespace headrace
