// From a configuration of the portable main loop to its step, whatever loads the operands.
#pragma once

#include "kernels/epilogue/formula.h"
#include "kernels/mainloop/scheduler.h"
#include "kernels/mainloop/sm80/arguments.h"

namespace warptune::kernels {

/// How an operand of rows by K is copied.
struct CopyAccess {
  bool k_major = true;
  int64_t vector = 1;  ///< Elements in one copy.
};

/// The most elements of `lines`' rows that one copy can take.
int64_t widest_copy(const Matrix& lines);

/// The facts of portable_space(), for a product that is not swapped.
Values portable_facts(const v1::Problem& problem, const Product& product, const v1::Device& device, CopyAccess a,
                      CopyAccess b);

/// The body of the kernel's Config. The loaders are class templates, written in terms of Tile, kVector and kThreads.
std::string portable_config(const Product& product, const Point& point, std::string_view left_loader,
                            std::string_view right_loader);

/// Fills in all arguments but the operands, and appends the step, once for each lap. `text` has the kernel's names and
/// its Config.
template <class OperandView>
void finish_portable_step(KernelStep<gpu::PortableArguments<OperandView>>& step, const v1::Problem& problem,
                          const Product& product, KernelText text, const Point& point, Plan& plan) {
  step.arguments.depth = point.u32("k");
  bind_scheduler(step, step.arguments.scheduler, point, point["threads"], point["threads"] / 32, plan);
  if (point.is("dynamic"))
    step.set_geometry(point["tiles"], point["threads"]);  // The GPU's own block scheduler assigns the tiles.
  bind_epilogue(step, step.arguments.epilogue, problem, product);
  step.step().set_shared_bytes(point.u32("shared_bytes"));
  text.threads = point["threads"];
  text.blocks_per_sm = point["blocks"];
  if (!point.is("lap")) return finish_step(step, problem, product, text, point, plan);
  for (const Range& lap : ranges_of(point["tiles"], point["lap"] * point["clusters"])) {
    step.arguments.scheduler.first_tile = static_cast<gpu::u32>(lap.first);
    step.arguments.scheduler.whole_tiles = static_cast<gpu::u32>(lap.first + lap.count);
    finish_step(step, problem, product, text, point, plan);
  }
}

}  // namespace warptune::kernels
