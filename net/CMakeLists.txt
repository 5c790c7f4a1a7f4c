headrace_schema(protocol_sources protocol.capnp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
headrace_library(net
  SOURCES ${sources} ${protocol_sources}
  PUBLIC headrace::operators
  PRIVATE Boost::headers CapnProto::capnp OpenSSL::SSL)
target_include_directories(headrace_net SYSTEM PRIVATE ${PROJECT_BINARY_DIR})

# See fast_gcm.h.
find_library(IPSEC_MB_LIBRARY IPSec_MB)
if(HEADRACE_FAST_GCM AND IPSEC_MB_LIBRARY AND OPENSSL_VERSION VERSION_LESS 3.1)
  set_source_files_properties(fast_gcm.cc PROPERTIES COMPILE_DEFINITIONS HEADRACE_IPSEC_MB)
  target_link_libraries(headrace_net PRIVATE ${IPSEC_MB_LIBRARY})
endif()
