/* conda-forge's C++ runtime is built for a glibc that cannot destroy thread-local objects, so it
   does that by a pthread key. By then glibc may have cleared Python's own key, which the destructor
   in python/gil.cc needs. This hands the work to glibc, as a distribution's runtime does. */
int __cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* library);

__attribute__((visibility("hidden"))) int __cxa_thread_atexit(void (*destroy)(void*), void* object,
                                                              void* library) {
  return __cxa_thread_atexit_impl(destroy, object, library);
}
