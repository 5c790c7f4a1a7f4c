#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "operators/readers/record_reads.h"

namespace headrace {

// Things that many samples need, such as a page of an index or a decoded block. Each is loaded once
// however many samples wait for it, and is kept until it is the longest unused and room is short.
// Thread-safe.
class SharedLoads {
 public:
  using Key = std::array<std::int64_t, 3>;
  using Value = std::shared_ptr<const void>;
  // As a StartRead, whose finish gives the value.
  using StartLoad = std::function<std::function<Value()>(ReadReady ready)>;

  explicit SharedLoads(std::int64_t capacity) : capacity_(capacity) {}

  // Null unless it is loaded.
  Value find(const Key& key);
  // Calls `use` with the value, in the next round of `reads`. `weight` is what it
  // takes of the capacity.
  void load(const Key& key, std::int64_t weight, StartLoad start, RecordReads& reads,
            std::function<void(const Value&)> use);

 private:
  class Load;
  struct Entry {
    Key key;
    std::int64_t weight;
    std::shared_ptr<Load> load;
  };

  std::shared_ptr<Load> touch(const Key& key);

  std::int64_t capacity_;
  std::mutex mutex_;
  std::int64_t weight_ = 0;
  std::list<Entry> entries_;  // The latest used first.
  std::map<Key, std::list<Entry>::iterator> by_key_;
};

}  // namespace headrace
