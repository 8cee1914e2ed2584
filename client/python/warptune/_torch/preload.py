"""In a CUDA graph, a layer with few rows prefetches its weights into L2, starting when the previous layer ends."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from .. import _native
from .._operation import Operation
from .eager import run_eagerly

_MOST_ROWS = 128  # With more rows, the layer is not memory-bound.


def _is_worth_preloading(x: Any, weight: Any) -> bool:
    # A weight that is computed, or that the graph allocates, may not exist yet when the layer before ends.
    if type(weight) is not nn.Parameter or torch.cuda.get_allocator_backend() != "native":
        return False
    is_matrix: bool = weight.layout == torch.strided and weight.dim() == 2 and weight.is_contiguous()
    return is_matrix and bool(weight.device == x.device and 0 < x.numel() <= _MOST_ROWS * weight.shape[1])


def run_preloaded(operation: Operation, tensors: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """`run_eagerly`, for a layer's input, weight and bias on a stream that is being captured."""
    x, weight = tensors[:2]
    stream = torch.cuda.current_stream(x.device).cuda_stream
    if _is_worth_preloading(x, weight):
        _native.call("preload", stream, weight.data_ptr(), weight.nbytes)
    output = run_eagerly(operation, tensors, scalars, out)
    if output is not None:
        _native.call("mark_end_of_layer", stream)
    return output
