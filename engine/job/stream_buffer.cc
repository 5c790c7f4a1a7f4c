#include "engine/job/stream_buffer.h"

#include <algorithm>
#include <exception>
#include <map>
#include <utility>

#include "core/limits.h"

namespace headrace {
namespace {

using Tensors = std::vector<Tensor>;

// Copies each tensor whose memory the source still holds, since it may put its next sample there.
void make_own(Tensors& tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.buffer().use_count() <= 1) continue;
    const Tensor lent = std::exchange(tensor, Tensor::zeros(tensor.dtype(), tensor.shape()));
    std::ranges::copy(lent.bytes(), tensor.mutable_bytes().begin());
  }
}

// Returns an empty function if the embedding program has supplied none under that name.
SampleFunction function_named(const std::string& name, const Resources& resources) {
  if (const auto found = resources.functions.find(name);
      found != resources.functions.end() && found->second)
    return found->second;
  const auto found = resources.external_sources.find(name);
  if (found == resources.external_sources.end() || !found->second) return {};
  return [source = found->second](SampleKey key, const Tensors&, RandomStream) {
    std::optional<Tensor> tensor = source(key);
    if (!tensor) return std::optional<Tensors>();
    std::optional<Tensors> tensors(std::in_place);
    tensors->push_back(*std::move(tensor));
    return tensors;
  };
}

}  // namespace

// The samples of one streaming source. StreamBuffer's mutex guards all members, but is unlocked
// while the source is called, since that call may take long.
class StreamBuffer::Stream {
 public:
  Stream(SampleFunction source, RandomKey key, std::int64_t lookahead, Position start)
      : source_(std::move(source)), key_(key), lookahead_(lookahead), next_(start) {}

  std::optional<Tensors> sample(Position wanted, std::unique_lock<std::mutex>& lock) {
    if (lookahead_ > 0) read_around(wanted, lock);
    if (!kept_.contains(wanted) && !is_past_end(wanted)) read(wanted, lock);
    if (is_past_end(wanted)) {
      const auto end = ends_.find(wanted.epoch);
      if (end != ends_.end() && end->second.error) std::rethrow_exception(end->second.error);
      return std::nullopt;
    }
    Item& item = kept_.at(wanted);
    item.was_wanted = true;
    if (item.error) std::rethrow_exception(item.error);
    return item.tensors;
  }

  void rewind(Position position) {
    next_ = position;
    first_epoch_ = position.epoch;
    kept_.clear();
    ends_.clear();
  }

  void release(Position position) {
    first_epoch_ = position.epoch;
    kept_.erase(kept_.begin(), kept_.lower_bound(position));
    ends_.erase(ends_.begin(), ends_.lower_bound(position.epoch));
  }

  std::optional<std::int64_t> length(std::int64_t epoch) const {
    const auto end = ends_.find(epoch);
    if (end == ends_.end() || end->second.error) return std::nullopt;
    return end->second.place;
  }

 private:
  struct Item {
    Tensors tensors{};
    std::exception_ptr error{};  // Set if the sample is bad.
    bool was_wanted = false;
  };
  struct End {
    std::int64_t place = 0;
    // Set if the source failed at that place. A failure must not be taken for the end of the epoch.
    std::exception_ptr error{};
  };

  // A step that was dropped may still ask for a sample of an epoch that is over.
  bool is_past_end(Position position) const {
    if (position.epoch < first_epoch_) return true;
    const auto end = ends_.find(position.epoch);
    return end != ends_.end() && position.consumed >= end->second.place;
  }

  // Reads all samples up to `lookahead_` places past `wanted`. One that this rank has not asked for
  // is dropped once it is that far behind, since the epoch's end can then no longer make it this
  // rank's.
  void read_around(Position wanted, std::unique_lock<std::mutex>& lock) {
    next_ = std::max(next_, {wanted.epoch, 0});
    for (; next_ <= Position{wanted.epoch, wanted.consumed + lookahead_} && !is_past_end(next_);
         ++next_.consumed) {
      read(next_, lock);
      const auto behind = kept_.find({next_.epoch, next_.consumed - lookahead_ - 1});
      if (behind != kept_.end() && !behind->second.was_wanted) kept_.erase(behind);
    }
  }

  void read(Position position, std::unique_lock<std::mutex>& lock) {
    const auto [epoch, place] = position;
    std::optional<Item> item;
    std::exception_ptr breakage;
    lock.unlock();
    try {
      if (std::optional<Tensors> tensors = source_({epoch, place}, {}, {key_, epoch, place})) {
        make_own(*tensors);
        item = {*std::move(tensors)};
      }
    } catch (const SampleError&) {
      item = {.error = std::current_exception()};
    } catch (...) {
      breakage = std::current_exception();
    }
    lock.lock();
    if (item) {
      kept_[position] = *std::move(item);
    } else {
      ends_[epoch] = {place, breakage};
    }
  }

  SampleFunction source_;
  RandomKey key_;
  std::int64_t lookahead_;
  Position next_;                 // Where reading ahead goes on.
  std::int64_t first_epoch_ = 0;  // The epochs before this one are over.
  std::map<Position, Item> kept_;
  std::map<std::int64_t, End> ends_;  // By epoch.
};

// To give each rank a sample in the last step, the sampler may take some from the step before. So a
// step is certain only when one more sample per rank is known to follow it, hence the `+ 1`.
StreamBuffer::StreamBuffer(std::int64_t batch_size, std::int64_t ranks)
    : lookahead_(ranks > 1 && ranks <= limits::kRanks ? (batch_size + 1) * ranks : 0) {}

StreamBuffer::~StreamBuffer() = default;

bool StreamBuffer::serves(const BoundNode& node) {
  return node.role() == Role::external_source && !node.has("count");
}

void StreamBuffer::interpose(const BoundNode& node, Resources& resources) {
  if (!serves(node)) return;
  SampleFunction source = function_named(node.vertex.random_name, resources);
  if (!source) return;
  const std::scoped_lock lock(mutex_);
  streams_.push_back(
      std::make_unique<Stream>(std::move(source), node.random_key, lookahead_, start_));
  resources.functions[node.vertex.random_name] = [this, stream = streams_.back().get()](
                                                     SampleKey key, const Tensors&, RandomStream) {
    std::unique_lock held(mutex_);
    return stream->sample({key.epoch, key.sample_id}, held);
  };
}

void StreamBuffer::rewind(Position position) {
  const std::scoped_lock lock(mutex_);
  start_ = position;
  for (const auto& stream : streams_) stream->rewind(position);
}

void StreamBuffer::release(Position position) {
  const std::scoped_lock lock(mutex_);
  for (const auto& stream : streams_) stream->release(position);
}

std::optional<std::int64_t> StreamBuffer::length(std::int64_t epoch) const {
  const std::scoped_lock lock(mutex_);
  std::optional<std::int64_t> shortest;
  for (const auto& stream : streams_) {
    if (const auto length = stream->length(epoch))
      shortest = std::min(*length, shortest.value_or(*length));
  }
  return shortest;
}

}  // namespace headrace
