#include "operators/workers/worker_link.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>

#include "core/system/start_thread.h"

namespace headrace {
namespace {

// An output's room is sized by its first sample, which may be far larger than the others.
constexpr std::int64_t kMostRoomBytes = std::int64_t{1} << 30;

}  // namespace

bool WorkerLink::receive() {
  std::array<int, 2> descriptors{};
  std::optional<Parcel> parcel = receive_parcel(socket_.number(), descriptors);
  if (!parcel) return false;
  request_ = *std::move(parcel);
  inputs_ = std::make_unique<Segment>(descriptors[0]);
  outputs_ = std::make_unique<Segment>(descriptors[1]);
  return true;
}

Tensor WorkerLink::input(const Parcel::Placed& placed) const {
  return {placed.dtype, placed.shape, inputs_->at(placed.offset, placed.size_bytes())};
}

void WorkerLink::mark(std::int64_t number) const {
  std::memcpy(inputs_->at(0, kMarkBytes).get(), &number, kMarkBytes);
}

void WorkerLink::give(const std::vector<Tensor>& tensors) {
  const std::int64_t samples_left = std::ssize(request_.samples) - std::ssize(reply_.samples);
  rooms_.resize(std::max(rooms_.size(), tensors.size()));
  Parcel::Sample sample;
  for (std::size_t output = 0; output < tensors.size(); ++output) {
    const Tensor& tensor = tensors[output];
    const std::int64_t bytes = tensor.size_bytes();
    Room& room = rooms_[output];
    if (room.end - room.offset < bytes || room.offset % size_of(tensor.dtype()) != 0) {
      const std::int64_t wanted = std::max(bytes, std::min(bytes * samples_left, kMostRoomBytes));
      room.offset = outputs_->append(wanted);
      room.end = room.offset + wanted;
    }
    std::ranges::copy(tensor.bytes(), outputs_->at(room.offset, bytes).get());
    sample.tensors.push_back({tensor.dtype(), tensor.shape(), room.offset});
    room.offset += bytes;
  }
  reply_.samples.push_back(std::move(sample));
}

void WorkerLink::send(std::optional<Fault> fault) {
  reply_.fault = std::move(fault);
  reply_.used_bytes = outputs_->used_bytes();
  send_parcel(socket_.number(), std::exchange(reply_, {}));
  rooms_.clear();
  inputs_.reset();
  outputs_.reset();
}

// The kernel's own signal for this follows the thread that forked, which may end much sooner. And
// the socket does not close while another child of the owner holds its other end.
void end_with_process(pid_t owner) {
  net::start_thread("a worker", [owner, parent = getppid()] {
    while (getppid() == parent && kill(owner, 0) == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    _exit(1);
  }).detach();
}

}  // namespace headrace
