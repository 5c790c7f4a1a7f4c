#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor.h"

namespace headrace {

struct Fault {
  FaultOwner owner = FaultOwner::job;
  std::string text{};

  [[noreturn]] void raise() const;
};

// What a worker process is asked about one step, and also what it answers. The elements of its
// tensors lie in a Segment, so only this small description goes through the socket.
struct Parcel {
  struct Placed {
    DType dtype = DType::uint8;
    Shape shape{};
    std::int64_t offset = 0;

    std::int64_t size_bytes() const { return checked_bytes(dtype, shape); }
  };
  struct Sample {
    std::int64_t id = 0;
    std::array<std::uint64_t, 2> key{};  // The start of its random stream.
    std::vector<Placed> tensors{};
    std::optional<Fault> fault{};
  };

  std::string callback{};  // The operator's name, since one worker may serve several.
  std::int64_t epoch = 0;
  std::vector<Sample> samples{};
  // The work that has killed earlier workers, by its mark. See WorkerLink::mark.
  std::map<std::int64_t, Fault> killers{};
  std::optional<Fault> fault{};  // Of the whole step.
  std::int64_t used_bytes = 0;   // Of its segment.
};

// Returns false if the other process has gone.
bool send_parcel(int socket, const Parcel& parcel, std::span<const int> descriptors = {});
// Waits for a parcel, and for as many descriptors as fit, which the caller must close. Returns
// nothing if the other process has gone.
std::optional<Parcel> receive_parcel(int socket, std::span<int> descriptors = {});

}  // namespace headrace
