// Calls the CUDA driver without linking to it, so that the examples build and start on any machine.
// A program that links to CUDA has no need of this: warptune takes its pointers and streams as they are.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

/// DRIVER(cuInit, 0) calls cuInit(0), and throws if it fails. The two steps let cuda.h add a suffix such as _v2.
#define DRIVER(function, ...) DRIVER_EXPANDED(function, __VA_ARGS__)
#define DRIVER_EXPANDED(function, ...) check(#function, find<decltype(function)>(#function)(__VA_ARGS__))

template <class Function>
Function* find(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) throw std::runtime_error("there is no NVIDIA driver here; run this on a machine with a GPU");
  return reinterpret_cast<Function*>(function);
}

inline void check(const std::string& name, CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(name + " failed with CUDA error " + std::to_string(result));
}
