# Sets HEADRACE_HAS_CUDA. nvJPEG is looked for in the toolkit, then in HEADRACE_NVJPEG_ROOT.
set(HEADRACE_NVJPEG_ROOT "" CACHE PATH "Holds include/ and lib/ of nvJPEG")
set(HEADRACE_HAS_CUDA OFF)
if(HEADRACE_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT HEADRACE_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Building without CUDA")
  return()
endif()

# Code for T4, A100 and H100, and PTX for later cards.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "CUDA architectures")
enable_language(CUDA)
# CMake 3.25.1 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12 REQUIRED)

find_path(NVJPEG_INCLUDE_DIR nvjpeg.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${HEADRACE_NVJPEG_ROOT}/include)
find_library(NVJPEG_LIBRARY NAMES nvjpeg libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR}
  HINTS ${CUDAToolkit_LIBRARY_DIR} ${HEADRACE_NVJPEG_ROOT}/lib)
if(NOT NVJPEG_INCLUDE_DIR OR NOT NVJPEG_LIBRARY)
  message(WARNING "Building without CUDA: the toolkit has no nvJPEG. Set HEADRACE_NVJPEG_ROOT.")
  return()
endif()
set(HEADRACE_HAS_CUDA ON)
add_library(headrace::nvjpeg SHARED IMPORTED)
set_target_properties(headrace::nvjpeg PROPERTIES
  IMPORTED_LOCATION ${NVJPEG_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${NVJPEG_INCLUDE_DIR})
