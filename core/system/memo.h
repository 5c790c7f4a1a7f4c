#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

namespace headrace {

// The latest results of a pure function. Thread-safe. While one result is being made, all callers
// wait, so it suits a function that they would all call with the same key.
template <typename Key, typename Value>
class Memo {
 public:
  explicit Memo(std::size_t capacity) : capacity_(capacity) {}

  template <typename Make>
  std::shared_ptr<const Value> get(const Key& key, const Make& make) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    auto value = std::make_shared<const Value>(make());
    if (keys_.size() == capacity_) {
      values_.erase(keys_.front());
      keys_.pop_front();
    }
    keys_.push_back(key);
    return values_[key] = value;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Value>> values_;
  std::deque<Key> keys_;  // Oldest first.
};

}  // namespace headrace
