#include "engine/steps/outbox.h"

namespace headrace {

void Outbox::open(std::shared_ptr<const Job> job) {
  const std::scoped_lock lock(mutex_);
  job_ = std::move(job);
  changed_.notify_all();
}

void Outbox::push(Delivery delivery) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_ || delivery.seek_count != seek_count_) return;
    closed_ = delivery.error != nullptr;
    queue_.push_back(std::move(delivery));
  }
  changed_.notify_all();
}

void Outbox::close(std::int64_t seek_count) {
  const std::scoped_lock lock(mutex_);
  closed_ = closed_ || seek_count == seek_count_;
  changed_.notify_all();
}

bool Outbox::restart() {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return false;
  ++seek_count_;
  closed_ = false;
  queue_.clear();
  return true;
}

void Outbox::cancel(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (error && cancelled_) return;
  closed_ = true;
  cancelled_ = true;
  queue_.clear();
  if (error) queue_.push_back({.error = std::move(error)});
  changed_.notify_all();
}

std::unique_lock<std::mutex> Outbox::lock_when(const std::function<bool()>& is_ready,
                                               const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  if (!while_waiting) changed_.wait(lock, is_ready);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(50), is_ready)) {
    lock.unlock();
    while_waiting();
    lock.lock();
  }
  return lock;
}

std::shared_ptr<const Job> Outbox::wait_until_open(const std::function<void()>& while_waiting) {
  const std::unique_lock lock = lock_when([this] { return job_ || closed_; }, while_waiting);
  if (job_) return job_;
  if (queue_.empty()) throw Error("the job was cancelled before it started");
  std::rethrow_exception(queue_.front().error);
}

std::optional<Delivery> Outbox::pop(const std::function<void()>& while_waiting) {
  const std::unique_lock lock =
      lock_when([this] { return closed_ || !queue_.empty(); }, while_waiting);
  if (queue_.empty()) return std::nullopt;
  Delivery delivery = std::move(queue_.front());
  queue_.pop_front();
  return delivery;
}

}  // namespace headrace
