headrace_folder(net USES operators LIBRARIES Boost::headers OpenSSL::SSL)

# ThreadSanitizer does not know Asio's fences, but does know the locks that Asio also takes.
if(HEADRACE_SANITIZE_THREADS)
  target_compile_options(headrace_net PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
