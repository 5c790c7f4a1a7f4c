#include "actors/outbox.h"

namespace headrace {

void Outbox::open(std::shared_ptr<const Job> job) {
  const std::scoped_lock lock(mutex_);
  job_ = std::move(job);
  changed_.notify_all();
}

void Outbox::push(Delivery delivery) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    closed_ = delivery.error != nullptr;
    queue_.push_back(std::move(delivery));
  }
  changed_.notify_all();
}

void Outbox::fail(std::exception_ptr error) { push({.error = std::move(error)}); }

void Outbox::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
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

std::shared_ptr<const Job> Outbox::wait_until_open() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return job_ || closed_; });
  if (job_) return job_;
  if (queue_.empty()) throw Error("the job was cancelled before it started");
  std::rethrow_exception(queue_.front().error);
}

std::optional<Delivery> Outbox::pop() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !queue_.empty(); });
  if (queue_.empty()) return std::nullopt;
  Delivery delivery = std::move(queue_.front());
  queue_.pop_front();
  return delivery;
}

}  // namespace headrace
