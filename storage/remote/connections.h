#pragma once

#include <list>
#include <memory>

#include "storage/remote/transfer_loop.h"

namespace headrace {

// All HTTP connections of the process, and the threads that drive them. Every reader of every
// pipeline shares them, so that together they stay within the limit on descriptors. Thread-safe.
class Connections {
 public:
  // They close when the last owner lets go, which must not happen in a transfer's own calls. Throws
  // MachineError.
  static std::shared_ptr<Connections> of_process();

  Connections();

  // It waits its turn if all connections are busy.
  void start(std::unique_ptr<Transfer> transfer);

 private:
  std::list<TransferLoop> loops_;
};

}  // namespace headrace
