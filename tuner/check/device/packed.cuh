// Packed weights and rounded activations, one element at a time, as docs/quantization.md defines them.
#pragma once

#include "tuner/check/device/memory.cuh"

namespace warptune::reference {

inline float scale_from(const unsigned char* bytes, Type type) {
  if (type == Type::kF32) return *reinterpret_cast<const float*>(bytes);
  if (type == Type::kE8m0) return scalbnf(1, *bytes - 127);
  return decode(type == Type::kE4m3 ? *bytes : *reinterpret_cast<const unsigned short*>(bytes), type);
}

inline float weight_at(const unsigned char* panel, const Packing& packing, int output, int input) {
  const int bits = packing.codes == Type::kU4 || packing.codes == Type::kE2m1 ? 4 : 8;
  const int run = 128 / bits, piece = input / run, within = input % run;
  const int lane = 4 * (output % 8) + within % 8 / 2;
  const int word = bits == 4 ? 128 * (piece / 2) + 4 * lane + 2 * (piece % 2) + output / 8
                             : 256 * (output / 8) + 128 * (piece / 4) + 4 * (lane ^ lane / 8) + piece % 4;
  const int place = bits == 4 ? 4 * (within % 2) + within / 8 : 2 * (within / 8) + within % 2;
  const unsigned code = reinterpret_cast<const unsigned*>(panel)[word] >> bits * place & ((1U << bits) - 1);

  const int number = packing.shares_scales ? 0 : 16 * (input / packing.group) + 2 * (output % 8) + output / 8;
  const float scale = scale_from(panel + packing.scales_at + number * scale_bytes(packing.scales), packing.scales);
  if (packing.codes == Type::kE4m3) return static_cast<float>(decode(code, Type::kE4m3)) * scale;
  if (packing.codes == Type::kE2m1) {
    const int magnitude = code % 8;
    return (code < 8 ? 1 : -1) * (magnitude <= 4 ? magnitude / 2.0F : magnitude == 7 ? 6 : magnitude - 2) * scale;
  }
  const int zero_point = packing.has_zero_points ? panel[packing.zero_points_at + number] : 1 << (bits - 1);
  return (static_cast<int>(code) - zero_point) * scale;
}

extern "C" __global__ void decode_weights(const __grid_constant__ DecodeArguments args) {
  const Index panels = (args.inputs + 127) / 128;
  for (Index item = first_item(); item < args.outputs * args.inputs; item += item_stride()) {
    const Index output = quotient(item, args.inputs), input = item - output * args.inputs;
    const unsigned char* panel = args.packed + (output / 16 * panels + input / 128) * args.packing.panel_bytes;
    args.weights[item] = round_to(args.rounding, weight_at(panel, args.packing, output % 16, input % 128));
  }
}

extern "C" __global__ void round_activations(const __grid_constant__ RoundingArguments args) {
  const Index groups = (args.depth + 127) / 128;
  for (Index item = first_item(); item < args.rows * groups; item += item_stride()) {
    const Index row = item / groups, first = item % groups * 128, end = min(first + 128, args.depth);
    const auto value = [&](Index k) -> float { return load(args.activations, {0, row, k}); };
    float largest = 1e-4F;
    for (Index k = first; k < end; ++k) largest = fmaxf(largest, fabsf(value(k)));
    const float scale = largest * (1.0F / 448);
    for (Index k = first; k < end; ++k)
      args.rounded[row * args.depth + k] = round_to(Type::kE4m3, value(k) / scale) * scale;
  }
}

}  // namespace warptune::reference
