#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/file.h"
#include "operators/resources.h"
#include "operators/workers/parcel.h"

namespace headrace {

// A worker process, as its pool sees it.
class WorkerProcess {
 public:
  // Takes over `socket`. If `is_own`, the destructor kills the process and waits for it. Otherwise
  // that is left to whoever started it.
  WorkerProcess(pid_t id, int socket, bool is_own) : id_(id), socket_(socket), is_own_(is_own) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // Starts Python on a node, as worker `place` of `count`. `program` is a file with the pickle that
  // says what to run. Throws MachineError.
  static std::unique_ptr<WorkerProcess> start_python(const PythonAccess& python, int program,
                                                     int place, int count);

  // Waits for the answer. Returns nothing if the process ends, or after `hang_up`.
  std::optional<Parcel> ask(const Parcel& request, std::span<const int> segments) const;
  // Tells the process to end. Any thread may call it.
  void hang_up() const;

  // Call it after `ask` has returned nothing. Only a parent can learn the cause, so this returns
  // nothing for a child of Python's fork server.
  std::optional<Fault> cause_of_death() const;

 private:
  std::optional<int> exit_code() const;
  bool has_ended() const;

  pid_t id_;
  FileDescriptor socket_;
  bool is_own_;
};

// A negative code is a signal's. The text is such as "was ended by signal 11". The fault is the
// machine's if the signal came from outside, as when memory runs out.
Fault cause_of_exit(int code);

}  // namespace headrace
