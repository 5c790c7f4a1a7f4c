headrace_folder(graph USES kernels LIBRARIES yaml-cpp)
