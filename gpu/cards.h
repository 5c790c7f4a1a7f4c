#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headrace::gpu {

struct Card {
  std::string name{};
  int capability = 0;  // 90 for 9.0.
  std::int64_t memory_bytes = 0;
};

// Versions of CUDA are as it writes them, 13000 for 13.0.
struct Cards {
  int built_with = 0;     // 0 if the build has no CUDA.
  int driver_allows = 0;  // 0 if there is no driver.
  int least_capability = 0;
  std::vector<Card> visible{};
  std::string problem{};  // Why a driver shows no card.
};

// Takes no memory on any card, so it does not disturb a training that has filled them.
Cards find_cards();

}  // namespace headrace::gpu
