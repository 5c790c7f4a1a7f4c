headrace_schema(protocol_sources protocol.capnp)

headrace_library(net
  SOURCES address.cc batch_codec.cc channel.cc cluster_key.cc dispatcher.cc event_loop.cc fast_gcm.cc
          frame.cc ledger.cc node_client.cc node_finder.cc node_link.cc node_reports.cc
          profile_codec.cc remote_step.cc roster.cc tls.cc ${protocol_sources}
  PUBLIC headrace::operators
  PRIVATE Boost::headers CapnProto::capnp OpenSSL::SSL)
target_include_directories(headrace_net SYSTEM PRIVATE ${PROJECT_BINARY_DIR})

# See fast_gcm.h.
find_library(IPSEC_MB_LIBRARY IPSec_MB)
if(HEADRACE_FAST_GCM AND IPSEC_MB_LIBRARY AND OPENSSL_VERSION VERSION_LESS 3.1)
  set_source_files_properties(fast_gcm.cc PROPERTIES COMPILE_DEFINITIONS HEADRACE_IPSEC_MB)
  target_link_libraries(headrace_net PRIVATE ${IPSEC_MB_LIBRARY})
endif()
