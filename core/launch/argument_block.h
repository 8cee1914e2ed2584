// The parameters of a kernel or a plugin, with what is known only at launch filled in.
#pragma once

#include <array>
#include <string>

#include "core/launch/step.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

using ParameterOffsets = google::protobuf::RepeatedField<uint32_t>;
using Patches = google::protobuf::RepeatedPtrField<v1::Patch>;

class ArgumentBlock {
 public:
  static constexpr size_t kMaxBytes = 4096;
  static constexpr int kMaxParameters = 256;

  /// The first three must be well formed.
  ArgumentBlock(const std::string& bytes, const ParameterOffsets& offsets, const Patches& patches,
                const Bindings& bindings);
  ArgumentBlock(const ArgumentBlock&) = delete;
  ArgumentBlock& operator=(const ArgumentBlock&) = delete;

  void** parameters() { return parameters_.data(); }

 private:
  alignas(128) std::array<char, kMaxBytes> bytes_;
  std::array<void*, kMaxParameters> parameters_;
};

bool are_well_formed(const v1::Launch& launch, const std::string& bytes, const ParameterOffsets& offsets,
                     const Patches& patches);

bool is_within(const v1::Launch& launch, const v1::Address& address);

char* resolve(const v1::Address& address, const Bindings& bindings);

}  // namespace warptune::launch
