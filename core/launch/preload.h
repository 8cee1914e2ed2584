// Puts the idle memory bus to work in a CUDA graph.
//
// Between two layers of a decode step run a few small kernels. A branch of the graph beside them reads the start of
// the second layer's weights into L2. It writes nothing and no kernel of the model waits for it, so it changes no
// result.
#pragma once

#include <cstddef>

namespace warptune::launch {

/// Lets this thread's next branch start as the work that has been captured on `stream` so far ends.
void mark_end_of_layer(void* stream);

/// Adds the branch, and uses up the mark. It does nothing unless the mark is of this capture and stream, work has
/// followed it, and the GPU is a Hopper. The weights must exist from the mark on.
void preload(void* stream, const void* weights, size_t bytes);

}  // namespace warptune::launch
