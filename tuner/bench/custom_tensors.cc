#include "tuner/bench/custom_tensors.h"

#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

int64_t room_for(const v1::Tensor& tensor) {
  return (span_bytes(tensor) + 1023) / 1024 * 1024 + 2 * CustomTensors::kMarginBytes;
}

}  // namespace

int64_t CustomTensors::bytes_for(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) bytes += room_for(tensor);
  return bytes;
}

CustomTensors::CustomTensors(const v1::Problem& problem, char* memory) : memory_(memory, bytes_for(problem)) {
  for (const v1::Tensor& tensor : problem.tensors()) {
    regions_.emplace_back(memory, room_for(tensor));
    tensors_.push_back(memory + kMarginBytes);
    memory += room_for(tensor);
  }
}

}  // namespace warptune::tuner
