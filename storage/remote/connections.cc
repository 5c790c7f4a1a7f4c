#include "storage/remote/connections.h"

#include <curl/curl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include <pthread.h>
#include "core/system/machine.h"

namespace headrace {
namespace {

constexpr int kMostConnections = 512;
constexpr int kMostLoops = 8;
constexpr int kLeastConnectionsPerLoop = 16;

// A quarter of the descriptors, since a connection takes three while its host is being looked up,
// and the program needs some of its own.
int connection_limit() {
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) return kMostConnections;
  return static_cast<int>(std::clamp<rlim_t>(descriptors.rlim_cur / 4, 1, kMostConnections));
}

}  // namespace

std::shared_ptr<Connections> Connections::of_process() {
  static std::mutex mutex;
  static std::weak_ptr<Connections> shared;
  static pid_t owner = 0;
  // So that no child is forked with the mutex held.
  [[maybe_unused]] static const int guards_forks =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const std::scoped_lock lock(mutex);
  // A forked child has its parent's connections, but none of the threads.
  std::shared_ptr<Connections> connections = owner == getpid() ? shared.lock() : nullptr;
  if (!connections) {
    shared = connections = std::make_shared<Connections>();
    owner = getpid();
  }
  return connections;
}

// The number of threads follows the cores, which TLS can keep busy, and never the load.
Connections::Connections() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw MachineError("cannot start libcurl");
  const int connections = connection_limit();
  const int loops = std::clamp(std::min(available_cores(), connections / kLeastConnectionsPerLoop),
                               1, kMostLoops);
  for (int loop = 0; loop < loops; ++loop) loops_.emplace_back(connections / loops);
}

// On as few loops as can bear the load, since each does more per wake-up the more it has.
void Connections::start(std::unique_ptr<Transfer> transfer) {
  auto loop = std::ranges::find_if(loops_, &TransferLoop::has_room);
  if (loop == loops_.end())
    loop = std::ranges::min_element(loops_, {}, &TransferLoop::transfer_count);
  loop->start(std::move(transfer));
}

}  // namespace headrace
