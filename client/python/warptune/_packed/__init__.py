"""Quantized weights: from a checkpoint's tensors to the one layout that all the kernels read."""

from typing import Any

from .weight import PackedWeight


def pack(format: str, /, **tensors: Any) -> PackedWeight:
    """Packs a quantized layer's weight, on the device that holds it. It keeps none of the given tensors.

    Args:
        format: "gptq", "gptq_v2", "awq", "compressed-tensors", "fp8", "mxfp4" or "nvfp4".
        **tensors: The layer's PyTorch tensors, by their names in the checkpoint. All may have a leading axis of
            experts. `group_size` and `weight_block_size`, as in config.json, settle what their shapes leave open.

    Raises:
        InvalidArgumentError: A tensor is missing or does not fit the others, or the variant is not supported.
    """
    from .checkpoints import read
    from .panels import in_panels
    from .reference import check

    quantized = read(format, tensors)
    weight = in_panels(quantized)
    check(weight, format, tensors, quantized.block)
    return weight
