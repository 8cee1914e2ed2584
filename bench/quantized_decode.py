#!/usr/bin/env python3
"""Times a decode step of a Llama 3 8B with 4-bit weights under the backend, against bf16 under torch.compile.

The weights are random, in groups of 128, and the head stays in bf16. Both models have the same values, and a cache of
512 tokens. Exit status 1 if their logits differ by more than rounding explains.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from model_scenarios import LLAMA_8B
from models import error_of, in_graph, times_of
from torch import nn

import warptune.torch

GROUP, CACHED_TOKENS = 128, 512
MOST_ERROR = 0.05


def quantize(layer: nn.Linear) -> nn.Module:
    """Rounds the layer's weight to 4 bits in place, and returns a packed layer with the same values."""
    groups = layer.weight.unflatten(1, (-1, GROUP))
    scales = groups.abs().amax(2) / 7
    codes = (groups / scales[..., None]).round().clamp(-8, 7)
    groups.copy_(codes * scales[..., None])
    nibbles = (codes.flatten(1) + 8).byte()
    words = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(torch.int32)
    shape = torch.tensor(layer.weight.shape)
    weight = warptune.pack("compressed-tensors", weight_packed=words, weight_scale=scales, weight_shape=shape)
    return warptune.torch.PackedLinear(weight)


def both_models(config: Any, device: str) -> tuple[nn.Module, nn.Module]:
    with torch.device(device):
        dense = transformers.LlamaForCausalLM._from_config(config, dtype=torch.bfloat16).eval()
    packed = copy.deepcopy(dense)
    for path, layer in dense.model.named_modules():
        if isinstance(layer, nn.Linear):
            packed.model.set_submodule(path, quantize(layer))
    return dense, packed


def decode_step(model: Any, batch: int) -> Callable[[], torch.Tensor]:
    """Each call decodes the same token after the same past."""
    config, generator = model.config, torch.Generator(model.device).manual_seed(0)
    like = {"device": model.device, "generator": generator}
    cache, ids = transformers.StaticCache(config, CACHED_TOKENS), torch.randint(config.vocab_size, (batch, 1), **like)
    for layer in cache.layers:
        shape = 2, batch, config.num_key_value_heads, CACHED_TOKENS - 1, config.head_dim
        layer.update(*torch.randn(shape, dtype=torch.bfloat16, **like))
    lengths = [layer.cumulative_length for layer in cache.layers]
    first_lengths = [length.clone() for length in lengths]

    def step() -> torch.Tensor:
        torch._foreach_copy_(lengths, first_lengths)
        return model(input_ids=ids, past_key_values=cache).logits

    return step


@torch.no_grad()  # type: ignore[untyped-decorator]
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32, metavar="N", help="the model's blocks")
    parser.add_argument("--batch", type=int, default=1, metavar="N", help="the sequences to decode at once")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    dense, packed = both_models(transformers.LlamaConfig(num_hidden_layers=arguments.layers, **LLAMA_8B), "cuda")
    models = {"bf16": torch.compile(dense), "4 bits": torch.compile(packed, backend="warptune")}
    steps = {name: decode_step(model, arguments.batch) for name, model in models.items()}
    error = error_of([steps["4 bits"]()], [steps["bf16"]().float()])
    times = times_of(steps | {f"{name} in a graph": in_graph(step) for name, step in steps.items()})
    before, after = (times[f"{name} in a graph"] for name in models)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n{warptune.torch.report()}")
    print(f"In a CUDA graph, bf16 takes {before:.3f} ms and 4 bits {after:.3f} ms: {before / after:.2f} times as fast.")
    print(f"The logits differ by {error:.1e} of their norm.")
    return int(not error < MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
