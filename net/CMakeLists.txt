headrace_folder(net USES operators LIBRARIES Boost::headers OpenSSL::SSL)
