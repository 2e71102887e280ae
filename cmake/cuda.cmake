# Turns CUDA on if the toolkit is there, and sets FLOTILLA_HAS_CUDA.
set(FLOTILLA_CUDA AUTO CACHE STRING "Whether to build for NVIDIA GPUs: AUTO, ON or OFF")
set(FLOTILLA_HAS_CUDA OFF)
if(NOT FLOTILLA_CUDA)
  return()
endif()
if(FLOTILLA_CUDA STREQUAL AUTO)
  # The sanitizers have the tests' own device to look at.
  if(FLOTILLA_SANITIZE OR FLOTILLA_SANITIZE_THREADS)
    return()
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    return()
  endif()
  # Earlier toolkits lack C++20.
  find_package(CUDAToolkit 12 QUIET)
  if(NOT CUDAToolkit_FOUND)
    message(WARNING "Building without CUDA, as ${CMAKE_CUDA_COMPILER} is not of version 12 or later")
    return()
  endif()
endif()

# Code for the oldest GPUs that CUDA 13 knows, with PTX from which a driver makes any later one's.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75)
endif()
# CMake 3.25.1 does not know that nvcc has C++20, so the targets name it in an option.
set(CMAKE_CUDA_STANDARD)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(FLOTILLA_HAS_CUDA ON)
