#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>

// Python ends any other thread that asks for the GIL while it shuts down, which would abort the
// process from within C++. So all work without the GIL is counted, and the exit waits for it.
namespace headrace::python {

class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  std::optional<nanobind::gil_scoped_release> release_;
};

// Python forgets a foreign thread, and its `threading.local` values, whenever that lets go of the
// GIL. After this call it knows the calling thread until that ends. Call it with the GIL, and only
// on a thread of a pipeline.
void keep_thread_state();

// For destructors: if no thread can be started, the work is left undone and that is logged.
void run_on_own_thread(std::function<void()> work);

// Takes the GIL, and throws if a signal handler does or the interpreter is about to exit.
void check_for_interruption();

void bind_exit(nanobind::module_& module);

}  // namespace headrace::python
