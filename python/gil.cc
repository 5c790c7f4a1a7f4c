#include "python/gil.h"

#include <pthread.h>

#include <atomic>
#include <system_error>
#include <thread>

#include "core/system/log.h"

namespace headrace::python {
namespace {

namespace nb = nanobind;

std::atomic<int> busy_threads = 0;
bool is_exiting = false;  // The GIL guards these two.
bool keeps_gil = false;

void prepare_exit() {
  is_exiting = true;
  while (busy_threads > 0) {
    const nb::gil_scoped_release release;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  keeps_gil = true;
}

// Python keeps a thread's state for as long as any claim on it is open.
class ThreadStateClaim {
 public:
  ThreadStateClaim() { PyGILState_Ensure(); }
  ThreadStateClaim(const ThreadStateClaim&) = delete;
  ThreadStateClaim& operator=(const ThreadStateClaim&) = delete;
  // The thread is one of a pipeline, and whoever destroys that waits for it without the GIL.
  ~ThreadStateClaim() {
    const PyGILState_STATE outer = PyGILState_Ensure();
    PyGILState_Release(PyGILState_LOCKED);
    PyGILState_Release(outer);
  }
};

}  // namespace

void keep_thread_state() { thread_local const ThreadStateClaim claim; }

WithoutGil::WithoutGil() {
  ++busy_threads;
  if (!keeps_gil) release_.emplace();
}

WithoutGil::~WithoutGil() {
  release_.reset();
  --busy_threads;
}

void run_on_own_thread(std::function<void()> work) {
  ++busy_threads;
  try {
    std::thread([work = std::move(work)] {
      work();
      --busy_threads;
    }).detach();
  } catch (const std::system_error& error) {
    --busy_threads;
    log_error(std::string("cannot start a thread to end a pipeline: ") + error.what());
  }
}

void check_for_interruption() {
  const nb::gil_scoped_acquire acquire;
  if (is_exiting) PyErr_SetNone(PyExc_SystemExit);
  if (is_exiting || PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_exit(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { busy_threads = 0; });
  module.def("prepare_exit", &prepare_exit);
}

}  // namespace headrace::python
