headrace_folder(storage USES core LIBRARIES OpenSSL::Crypto PkgConfig::remote)
