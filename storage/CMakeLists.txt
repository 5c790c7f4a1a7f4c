headrace_folder(storage USES core LIBRARIES PkgConfig::remote)
