// y[n,p,q,k] = sum over r, s and c of x[n, p * stride + r * dilation - pad, ..., c] * w[k,r,s,c], for each group g.
// The data gradient sums the same products into x, and the weight gradient into w.
#include "core/problem/problem.h"
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest conv_loop_nest(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  const bool is_dgrad = conv.pass() == v1::Conv::PASS_DGRAD;
  const Loop g{'g', conv.groups()}, c{'c', conv.c() / conv.groups()}, k{'k', conv.k() / conv.groups()};
  // The pixel indices are those of y, but for the data gradient those of x.
  const v1::Tensor image = as_addressed(problem, is_dgrad ? "x" : "y");

  Loops pixels = {{'n', conv.n()}}, taps;
  TensorAccess x = element("x", "n"), y = element("y", "n"), w{"w", {{{{'g', k.extent}, {'k', 1}}}}};
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    const char pixel = "zpq"[axis], tap = "trs"[axis];
    pixels.insert(pixels.begin(), {pixel, image.shape(axis + 1)});
    taps.insert(taps.begin(), {tap, conv.filter(axis)});
    const Subscript plain{{{pixel, 1}}};
    const Subscript in_x{{{pixel, conv.stride(axis)}, {tap, conv.dilation(axis)}}, true, -conv.pad(axis)};
    const Subscript in_y{{{pixel, 1}, {tap, -conv.dilation(axis)}}, true, conv.pad(axis), conv.stride(axis)};
    x.axes.push_back(is_dgrad ? plain : in_x);
    y.axes.push_back(is_dgrad ? in_y : plain);
    w.axes.push_back({{{tap, 1}}});
  }
  x.axes.push_back({{{'g', c.extent}, {'c', 1}}});
  y.axes.push_back({{{'g', k.extent}, {'k', 1}}});
  w.axes.push_back({{{'c', 1}}});
  taps.insert(taps.begin(), is_dgrad ? k : c);

  if (conv.pass() == v1::Conv::PASS_WGRAD)
    return {.batch = {g}, .rows = {k}, .columns = taps, .reduction = pixels, .factors = {y, x}, .output = w};
  if (is_dgrad)
    return {.batch = {g}, .rows = pixels, .columns = {c}, .reduction = taps, .factors = {y, w}, .output = x};
  return {.batch = {g}, .rows = pixels, .columns = {k}, .reduction = taps, .factors = {x, w}, .output = y};
}

}  // namespace warptune::tuner
