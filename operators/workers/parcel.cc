#include "operators/workers/parcel.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "core/binary/capnp_message.h"
#include "core/limits.h"
#include "operators/workers/parcel.capnp.h"

namespace headrace {
namespace {

constexpr Envelope kParcelEnvelope{"HRPARCEL", "worker's message", 1};
constexpr std::size_t kMostDescriptors = 2;

void write_fault(const Fault& fault, worker_wire::Fault::Builder to) {
  to.setOwner(static_cast<std::uint8_t>(fault.owner));
  to.setText(as_data(fault.text));
}

Fault read_fault(worker_wire::Fault::Reader from) {
  return {static_cast<FaultOwner>(from.getOwner()), to_string(from.getText())};
}

void write_sample(const Parcel::Sample& sample, worker_wire::Sample::Builder to) {
  to.setId(sample.id);
  to.setKey({sample.key[0], sample.key[1]});
  if (sample.fault) write_fault(*sample.fault, to.initFault());
  auto tensors = to.initTensors(sample.tensors.size());
  for (unsigned index = 0; const auto& [dtype, shape, offset] : sample.tensors) {
    auto tensor = tensors[index++];
    tensor.setDtype(static_cast<std::uint8_t>(dtype));
    tensor.setOffset(offset);
    auto extents = tensor.initShape(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) extents.set(axis, shape[axis]);
  }
}

Parcel::Sample read_sample(worker_wire::Sample::Reader from) {
  Parcel::Sample sample{from.getId(), {from.getKey()[0], from.getKey()[1]}};
  if (from.hasFault()) sample.fault = read_fault(from.getFault());
  for (const auto tensor : from.getTensors()) {
    std::vector<std::int64_t> extents;
    for (const std::int64_t extent : tensor.getShape()) extents.push_back(extent);
    sample.tensors.push_back(
        {static_cast<DType>(tensor.getDtype()), Shape(extents), tensor.getOffset()});
  }
  return sample;
}

std::string encode(const Parcel& parcel) {
  return write_message<worker_wire::Parcel>(kParcelEnvelope, [&](worker_wire::Parcel::Builder to) {
    to.setCallback(as_data(parcel.callback));
    to.setEpoch(parcel.epoch);
    to.setUsedBytes(parcel.used_bytes);
    if (parcel.fault) write_fault(*parcel.fault, to.initFault());
    auto samples = to.initSamples(parcel.samples.size());
    for (unsigned index = 0; const Parcel::Sample& sample : parcel.samples)
      write_sample(sample, samples[index++]);
    auto killers = to.initKillers(parcel.killers.size());
    for (unsigned index = 0; const auto& [mark, fault] : parcel.killers) {
      killers[index].setMark(mark);
      write_fault(fault, killers[index++].initFault());
    }
  });
}

Parcel decode(std::string_view bytes) {
  return read_message<worker_wire::Parcel>(
      kParcelEnvelope, bytes, [](worker_wire::Parcel::Reader from) {
        Parcel parcel{.callback = to_string(from.getCallback()),
                      .epoch = from.getEpoch(),
                      .used_bytes = from.getUsedBytes()};
        if (from.hasFault()) parcel.fault = read_fault(from.getFault());
        for (const auto sample : from.getSamples()) parcel.samples.push_back(read_sample(sample));
        for (const auto killer : from.getKillers())
          parcel.killers[killer.getMark()] = read_fault(killer.getFault());
        return parcel;
      });
}

// What goes before a parcel: its length, and the descriptors.
struct Preamble {
  explicit Preamble(std::size_t descriptor_count) {
    if (descriptor_count == 0) return;
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(descriptor_count * sizeof(int));
  }
  Preamble(const Preamble&) = delete;
  Preamble& operator=(const Preamble&) = delete;
  ~Preamble() = default;

  std::uint64_t length = 0;
  iovec bytes{&length, sizeof(length)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> control{};
  msghdr message{nullptr, 0, &bytes, 1, nullptr, 0, 0};
};

// Calls `transfer` with the number of bytes moved so far, until they are `total`.
template <typename Transfer>
bool move_all(std::size_t total, const Transfer& transfer) {
  for (std::size_t moved = 0; moved < total;) {
    const ssize_t count = transfer(moved);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) moved += count;
  }
  return true;
}

}  // namespace

void Fault::raise() const {
  if (owner == FaultOwner::sample) throw SampleError(text);
  if (owner == FaultOwner::machine) throw MachineError(text);
  throw Error(text);
}

bool send_parcel(int socket, const Parcel& parcel, std::span<const int> descriptors) {
  const std::string bytes = encode(parcel);
  Preamble preamble(descriptors.size());
  preamble.length = bytes.size();
  if (cmsghdr* header = CMSG_FIRSTHDR(&preamble.message)) {
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  // A local socket moves so few bytes at once or not at all.
  return move_all(1,
                  [&](std::size_t) { return sendmsg(socket, &preamble.message, MSG_NOSIGNAL); }) &&
         move_all(bytes.size(), [&](std::size_t sent) {
           return send(socket, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
         });
}

std::optional<Parcel> receive_parcel(int socket, std::span<int> descriptors) {
  Preamble preamble(descriptors.size());
  if (!move_all(1,
                [&](std::size_t) { return recvmsg(socket, &preamble.message, MSG_CMSG_CLOEXEC); }))
    return std::nullopt;
  if ((preamble.message.msg_flags & MSG_CTRUNC) != 0)
    throw MachineError("a worker has run out of file descriptors; raise ulimit -n");
  if (const cmsghdr* header = CMSG_FIRSTHDR(&preamble.message))
    std::memcpy(descriptors.data(), CMSG_DATA(header), descriptors.size_bytes());
  if (preamble.length > limits::kFramePayloadBytes)
    throw Error("something else has written to the socket of a worker");
  std::string bytes(preamble.length, '\0');
  const bool is_whole = move_all(bytes.size(), [&](std::size_t received) {
    return recv(socket, &bytes[received], bytes.size() - received, 0);
  });
  return is_whole ? std::optional(decode(bytes)) : std::nullopt;
}

}  // namespace headrace
