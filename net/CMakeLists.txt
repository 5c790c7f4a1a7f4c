headrace_folder(net USES operators LIBRARIES Boost::headers OpenSSL::SSL)

# See fast_gcm.h.
find_library(IPSEC_MB_LIBRARY IPSec_MB)
if(HEADRACE_FAST_GCM AND IPSEC_MB_LIBRARY AND OPENSSL_VERSION VERSION_LESS 3.1)
  set_source_files_properties(transport/fast_gcm.cc PROPERTIES COMPILE_DEFINITIONS HEADRACE_IPSEC_MB)
  target_link_libraries(headrace_net PRIVATE ${IPSEC_MB_LIBRARY})
endif()
