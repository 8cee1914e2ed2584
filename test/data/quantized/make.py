"""Writes layers.safetensors: small layers that each format's makers have packed, with their own unpacking of them.

It needs auto-gptq 0.7.1, autoawq 0.2.7, compressed-tensors 0.21, nvidia-modelopt 0.49 and transformers 5.17. A tensor's
name is FORMAT/CASE/NAME, and the unpacked weight's NAME is `values`.
"""

import importlib.util
import sys
import types
from pathlib import Path

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.quant_scheme import preset_name_to_scheme
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

OUTPUTS, INPUTS = 32, 128


def alone(name):
    """Imports a module without running its packages, which need an older transformers."""
    top, *inner, _ = name.split(".")
    root = Path(importlib.util.find_spec(top).origin).parent if top not in sys.modules else sys.modules[top].__path__[0]
    for depth in range(len(inner) + 1):
        package = sys.modules.setdefault(".".join([top, *inner[:depth]]), types.ModuleType(top))
        package.__path__ = [Path(root, *inner[:depth]).as_posix()]
    return importlib.import_module(name)


def on_a_grid(bits, groups, group_of_input):
    scales, zeros = (
        (torch.rand(OUTPUTS, groups) + 0.5).half().float() / 64,
        torch.randint(1, 2**bits, (OUTPUTS, groups)),
    )
    layer = torch.nn.Linear(INPUTS, OUTPUTS, bias=False).requires_grad_(False)
    layer.weight.copy_(
        (torch.randint(2**bits, (OUTPUTS, INPUTS)) - zeros[:, group_of_input]) * scales[:, group_of_input]
    )
    return layer, scales, zeros.float()


def gptq(bits, group_of_input):
    packed = alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(bits, 32, INPUTS, OUTPUTS, False)
    packed.pack(*on_a_grid(bits, 4, group_of_input), group_of_input.int())
    return packed.state_dict() | {"values": packed(torch.eye(INPUTS)).T}


def awq():
    layer, scales, zeros = on_a_grid(4, 2, torch.arange(INPUTS) // 64)
    alone("awq.utils.utils")
    module = alone("awq.modules.linear.gemm")
    tensors = module.WQLinear_GEMM.from_linear(layer, 4, 64, scales=scales.T, zeros=zeros.T).state_dict()
    return tensors | {"values": module.dequantize_gemm(**tensors, bits=4, group_size=64).T}


def compressed(format, scheme, scale, **others):
    compressor = BaseCompressor.get_value_from_registry(format)
    tensors = compressor.compress({"weight": torch.randn(OUTPUTS, INPUTS), "weight_scale": scale, **others}, scheme)
    return tensors | {"values": compressor.decompress(tensors, scheme)["weight"]}


def compressed_cases():
    def scheme(**weights):
        return QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**weights))

    def scales(groups, rows=OUTPUTS):
        return (torch.rand(rows, groups) + 0.5) / 4

    zeros = torch.randint(-4, 4, (OUTPUTS, 4), dtype=torch.int8)
    yield "int4", compressed("pack-quantized", scheme(num_bits=4, group_size=64), scales(2))
    for bits in 4, 8:
        asymmetric = scheme(num_bits=bits, group_size=32, symmetric=False)
        yield f"int{bits}_zeros", compressed("pack-quantized", asymmetric, scales(4) / bits, weight_zero_point=zeros)
    yield "int8_channel", compressed("int-quantized", scheme(num_bits=8, strategy="channel"), scales(1) / 8)
    yield "fp8_channel", compressed("float-quantized", scheme(num_bits=8, type="float", strategy="channel"), scales(1))
    yield "fp8_tensor", compressed("float-quantized", scheme(num_bits=8, type="float"), scales(1, 1)[0])
    nvfp4, mxfp4 = (preset_name_to_scheme(name, ["Linear"]) for name in ("NVFP4A16", "MXFP4A16"))
    yield "nvfp4", compressed("nvfp4-pack-quantized", nvfp4, 600 * scales(8), weight_global_scale=torch.tensor([300.0]))
    yield "mxfp4", compressed("mxfp4-pack-quantized", mxfp4, 2.0 ** -torch.randint(4, (OUTPUTS, 4)))


def cases():
    yield "gptq/int4", gptq(4, torch.arange(INPUTS) // 32)
    yield "gptq/desc_act", gptq(4, torch.randperm(INPUTS) // 32)
    yield "gptq/int8", gptq(8, torch.arange(INPUTS) // 32)
    yield "awq/gemm", awq()
    yield from ((f"compressed-tensors/{name}", tensors) for name, tensors in compressed_cases())

    weight, scale = (64 * torch.randn(128, 256)).to(torch.float8_e4m3fn), torch.rand(1, 2)
    values = Fp8Dequantize(None)._dequantize_one(weight, scale, torch.float32)
    yield "fp8/blocks", {"weight": weight, "weight_scale_inv": scale, "values": values}
    blocks, scales = torch.randint(256, (2, 16, 3, 16)).byte(), torch.randint(120, 128, (2, 16, 3)).byte()
    yield "mxfp4/experts", {"blocks": blocks, "scales": scales, "values": convert_moe_packed_tensors(blocks, scales).mT}
    packed, scale, outer = NVFP4QTensor.quantize(torch.randn(OUTPUTS, INPUTS), 16)
    values = packed.dequantize(scale=scale, double_scale=outer, block_sizes={-1: 16})
    yield (
        "nvfp4/modelopt",
        {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": outer, "values": values},
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    tensors = {
        f"{case}/{name}": (tensor.half() if name == "values" else tensor).detach().contiguous().clone()
        for case, found in cases()
        for name, tensor in found.items()
    }
    save_file(tensors, Path(__file__).with_name("layers.safetensors"))
