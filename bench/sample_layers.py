#!/usr/bin/env python3
"""Draws layers of stock models and real workloads, forward and backward, and prints a suite for against_pytorch.py.

The models are those of torchvision, timm and transformers. They run on the meta device, with no GPU, weights or
network. The workloads are the files in the folder that WARPTUNE_WORKLOADS names. A source that is missing is skipped.
It needs `warptune` on PATH. The same seed gives the same suite, if the sources and their versions are the same.
"""

import argparse
import functools
import importlib.util
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode

Problem = dict[str, Any]  # As `warptune problems --json` prints it.

LAYERS_PER_DRAW = 3
MOST_EMPTY_DRAWS = 20  # In a row, before a source counts as used up.

# A layer's time is estimated from what a Hopper GPU sustains, by the size of its elements.
MOST_SECONDS, MOST_BYTES = 2e-3, 2e9
FLOPS = {1: 1200e12, 2: 600e12, 4: 40e12, 8: 40e12}
TF32_FLOPS, DEPTHWISE_FLOPS, BYTES_PER_SECOND = 300e12, 20e12, 3e12

# fmt: off
TIMM_FAMILIES = (
    "beit", "cait", "coatnet", "convmixer", "convnext", "convnextv2", "cspdarknet", "davit", "deit3", "densenet", "dla",
    "dpn", "edgenext", "efficientformer", "efficientnet", "efficientvit", "eva02", "fastvit", "focalnet", "ghostnet",
    "inception", "levit", "maxvit", "mixer", "mixnet", "mobilenetv3", "mobilenetv4", "mobilevit", "nfnet", "poolformer",
    "pvt_v2", "regnet", "repvgg", "res2net", "resnest", "resnet", "resnext", "rexnet", "seresnet", "swin",
    "tf_efficientnetv2", "tiny_vit", "twins", "vit", "xception", "xcit",
)
TRANSFORMERS_TYPES = {
    "decoder": ("bloom", "falcon", "gemma", "gemma2", "gpt2", "gpt_neox", "gptj", "lfm2", "llama", "mamba", "mistral",
                "olmo2", "opt", "phi", "phi3", "qwen2", "stablelm", "starcoder2"),
    "encoder": ("albert", "bert", "clip_text_model", "convbert", "deberta-v2", "distilbert", "electra", "mobilebert",
                "modernbert", "roberta"),
    "translator": ("bart", "marian", "t5"),
    "image": ("clip_vision_model", "convnext", "cvt", "dinov2", "mobilevit", "segformer", "siglip_vision_model", "swin",
              "vit"),
    "video": ("timesformer", "videomae"),
    "waveform": ("hubert", "wav2vec2", "wav2vec2-conformer", "wavlm"),
    "spectrogram": ("whisper",),
}
# fmt: on
WORKLOAD_FILES = (
    "deepbench_gemm.csv",
    "deepbench_conv.csv",
    "samples/hf_config/*",
    "samples/miopen/*",
    "samples/tunableop/*",
    "samples/cutlass/*",
)


class Setting(NamedTuple):
    """How a model is run. A 16-bit type stands for autocast, and f32 for PyTorch's defaults."""

    dtype: str
    is_channels_last: bool
    is_training: bool


class Model(NamedTuple):
    name: str
    module: Any
    inputs: dict[str, Any] | Sequence[Any]


def joined(values: Iterable[int]) -> str:
    return "x".join(map(str, values))


def layout_words(name: str, matrix: Any) -> list[str]:
    """How cuBLAS gets an operand. PyTorch copies one that has no unit stride or whose rows overlap."""
    if matrix.is_contiguous():
        return []
    if matrix.mT.is_contiguous():
        return [f"{name}=col"]
    (rows, columns), (down, across) = matrix.shape[-2:], matrix.stride()[-2:]
    is_read_in_place = (across == 1 and down >= columns) or (down == 1 and across >= rows)
    return [f"{name}.strides={joined(matrix.stride())}"] if is_read_in_place else []


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return [t for each in (value.values() if isinstance(value, dict) else value) for t in tensors_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """Notes the products that PyTorch would hand to its libraries. `warptune capture` ignores meta tensors."""

    def __init__(self, model: Model, setting: Setting) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.is_backward = False
        self._name, self._setting = model.name, setting
        self._weights = {weight.untyped_storage()._cdata for weight in model.module.parameters()}

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.overloadpacket.__name__
        if name == "_local_scalar_dense" and args[0].is_meta:  # Models branch on masks, which have no values here.
            return torch.zeros((), dtype=args[0].dtype, device="cpu").item()
        result = function(*args, **kwargs or {})
        if name in ("mm", "bmm"):
            self._note_product(args[0], args[1], has_bias=False)
        elif name in ("addmm", "baddbmm"):
            self._note_product(args[1], args[2], has_bias=args[0].dim() == 1)
        elif name == "convolution":
            x, w, bias, *geometry = args
            self._note_convolution("fprop", x, w, result, geometry, has_bias=bias is not None)
            return result.contiguous(memory_format=self._memory_format(x))
        elif name == "convolution_backward":
            y, x, w, _, *geometry, wanted = args
            for which in (each for each, is_wanted in zip(("dgrad", "wgrad"), wanted, strict=False) if is_wanted):
                self._note_convolution(which, x, w, y, geometry, has_bias=False)
        return result

    def _memory_format(self, x: Any) -> Any:
        if self._setting.is_channels_last and x.dim() > 3:
            return torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        return suggest_memory_format(x)

    def _note(self, operation: str, which: str, words: Sequence[str]) -> None:
        self.lines.append(f"{operation} name={self._name}.{which} {' '.join(words)} dtype={self._setting.dtype}")

    def _note_product(self, a: Any, b: Any, has_bias: bool) -> None:
        words = [f"batch={len(a)}"] if a.dim() == 3 and len(a) > 1 else []
        a, b = (a, b) if words or a.dim() == 2 else (a[0], b[0])
        words += [f"m={a.shape[-2]} n={b.shape[-1]} k={a.shape[-1]}", *layout_words("a", a), *layout_words("b", b)]
        words += ['epilogue="acc + bias[j]"'] if has_bias else []
        is_of_data = a.dim() == 3 or any(t.untyped_storage()._cdata in self._weights for t in (a, b))
        self._note("gemm", "fprop" if not self.is_backward else "dgrad" if is_of_data else "wgrad", words)

    def _note_convolution(self, which: str, x: Any, w: Any, y: Any, geometry: Sequence[Any], has_bias: bool) -> None:
        stride, pad, dilation, is_transposed, _, groups = geometry
        words = ["layout=nchw"] if self._memory_format(x) == torch.contiguous_format else []
        if is_transposed:
            which, x = {"fprop": "dgrad", "dgrad": "fprop"}.get(which, which), y
        elif has_bias:
            words.append('epilogue="acc + bias[k]"')
        words += [f"pass={which} n={len(x)} c={x.shape[1]} k={len(w)} size={joined(x.shape[2:])} groups={groups}"]
        words += [f"filter={joined(w.shape[2:])} stride={joined(stride)} pad={joined(pad)} dilation={joined(dilation)}"]
        self._note("conv", which, words + ["math=tf32"] * (self._setting.dtype == "f32"))


def attention(query: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
    """Has the shape and the inputs of attention. A GPU runs it as one kernel, and the meta device as products."""
    return query.sum(-1, keepdim=True) + key.sum() + value.flatten(0, -2).sum(0)


@mock.patch("torch.nn.functional.scaled_dot_product_attention", attention)
def trace(model: Model, setting: Setting) -> list[str]:
    """The problem lines of one step."""
    module, inputs = model.module.train(setting.is_training), model.inputs
    with torch.set_grad_enabled(setting.is_training), Tracer(model, setting) as tracer:
        outputs = module(**inputs) if isinstance(inputs, dict) else module(*inputs)
        if ends := [t for t in tensors_in(outputs) if t.requires_grad]:
            tracer.is_backward = True
            torch.autograd.backward(ends, [torch.empty_like(t) for t in ends])
    return list(tracer.lines)


def batch_size(dice: random.Random, setting: Setting) -> int:
    return dice.choice((16, 32, 48, 64, 128) if setting.is_training else (1, 1, 4, 8, 32, 64))


def token_count(dice: random.Random, most: int) -> int:
    """A padded length or a ragged one."""
    return min(most, dice.choice((128, 512, 1024, 2048)) if dice.random() < 0.3 else dice.randint(17, most))


def torchvision_model(dice: random.Random, setting: Setting) -> Model:
    models = importlib.import_module("torchvision.models")
    task = dice.choice([models] * 6 + [models.segmentation, models.video])
    families: dict[str, list[str]] = {}
    for name in models.list_models(task):
        families.setdefault(re.split(r"[\d_]", name)[0], []).append(name)
    families.pop("regnet", None)  # It computes its widths in tensors, which have no values here. timm has it too.
    name = dice.choice(dice.choice(list(families.values())))
    size = models.get_model_weights(name).DEFAULT.transforms()
    if task is models.segmentation:
        shape, options = [dice.choice((2, 4, 8)), 3, 520, 520], {"weights_backbone": None}
    elif task is models.video:
        shape, options = [dice.choice((2, 4, 8)), 3, 16, *size.crop_size], {}
    else:
        shape, options = [batch_size(dice, setting), 3, *size.crop_size * 2], {}
    return Model(f"torchvision.{name}", models.get_model(name, **options), [torch.empty(shape)])


def timm_model(dice: random.Random, setting: Setting) -> Model:
    timm = importlib.import_module("timm")
    family = dice.choice(TIMM_FAMILIES)
    name = dice.choice(sorted({name.partition(".")[0] for name in timm.list_models(f"{family}*", pretrained=True)}))
    module = timm.create_model(name)
    return Model(f"timm.{name}", module, [torch.empty(batch_size(dice, setting), *module.pretrained_cfg["input_size"])])


def transformers_inputs(kind: str, config: Any, dice: random.Random, setting: Setting) -> dict[str, Any]:
    def tokens(batch: int, most: int) -> Any:
        most = min(most, getattr(config, "max_position_embeddings", most))
        return torch.zeros(batch, token_count(dice, most), dtype=torch.long)

    few = dice.choice((1, 2, 4, 8))
    if kind == "decoder":
        is_decoding = not setting.is_training and dice.random() < 0.5
        ids = torch.zeros(dice.randint(1, 96), 1, dtype=torch.long) if is_decoding else tokens(min(few, 4), 2048)
        return {"input_ids": ids, "use_cache": False}
    if kind == "encoder":
        return {"input_ids": tokens(batch_size(dice, setting), 384)}
    if kind == "translator":
        return {"input_ids": tokens(2 * few, 512), "decoder_input_ids": tokens(2 * few, 128), "use_cache": False}
    if kind == "waveform":
        return {"input_values": torch.empty(few, dice.randint(3 * 16000, 15 * 16000))}
    if kind == "spectrogram":
        features = torch.empty(few, config.num_mel_bins, 2 * config.max_source_positions)
        return {"input_features": features, "decoder_input_ids": tokens(few, 128), "use_cache": False}
    side = getattr(config, "image_size", 512)
    leading = [few, config.num_frames] if kind == "video" else [batch_size(dice, setting)]
    return {"pixel_values": torch.empty(*leading, 3, side, side)}


def transformers_model(dice: random.Random, setting: Setting) -> Model:
    import transformers

    transformers.logging.set_verbosity_error()
    kind, name = dice.choice([(kind, name) for kind, names in TRANSFORMERS_TYPES.items() for name in names])
    config = transformers.AutoConfig.for_model(name)
    if kind in ("decoder", "encoder"):
        config.num_hidden_layers = 2  # The others repeat them.
    for random_skip in "layerdrop", "mask_time_prob":
        if hasattr(config, random_skip):
            setattr(config, random_skip, 0.0)
    builder = transformers.AutoModelForCausalLM if kind == "decoder" else transformers.AutoModel
    return Model(f"transformers.{name}", builder.from_config(config), transformers_inputs(kind, config, dice, setting))


def read_problems(*arguments: str, text: str = "") -> list[Problem]:
    """The distinct problems of a file, each with its canonical line."""
    command, environment = ["warptune", "problems", "--json", *arguments], {"WARPTUNE_PYTHON": sys.executable}
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=environment | dict(os.environ))
    if done.returncode:
        raise ValueError(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def draw_from_model(build: Callable[[random.Random, Setting], Model], dice: random.Random) -> list[Problem]:
    dtype = dice.choice(("f32", "f32", "f16", "bf16", "bf16"))
    setting = Setting(dtype, dice.random() < (0.2 if dtype == "f32" else 0.6), dice.random() < 0.7)
    with torch.device("meta"):
        model = build(dice, setting)
        try:
            lines = trace(model, setting)
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{model.name}: {error}") from error
    return read_problems("-f", "-", text="\n".join(lines))


def draw_from_files(folder: Path, dice: random.Random) -> list[Problem]:
    groups = [files for pattern in WORKLOAD_FILES if (files := sorted(folder.glob(pattern)))]
    if not groups:
        return []
    file = dice.choice(dice.choice(groups))
    tokens = ["--tokens", str(dice.choice((dice.randint(1, 64), token_count(dice, 4096))))]
    problems = read_problems("-f", str(file), *(tokens if file.suffix == ".json" else []))
    for problem in problems:
        layer = problem["conv"]["pass"] if problem["conv"] else problem["name"]
        problem["name"] = re.sub(r"[^\w.-]", "_", f"workloads.{file.name.partition('.')[0]}.{layer}".rstrip("."))
        # PyTorch's 8-bit product always has these scales, so they are no step of their own.
        problem["text"] = problem["text"].replace(' epilogue="acc * a_scale[] * b_scale[]"', "")
    return problems


def is_quick(problem: Problem) -> bool:
    def width(tensor: dict[str, Any]) -> int:
        return 1 if tensor["dtype"].startswith("e") else int(re.sub(r"\D", "", tensor["dtype"])) // 8

    def span(tensor: dict[str, Any]) -> int:
        return int(1 + sum((n - 1) * stride for n, stride in zip(tensor["shape"], tensor["strides"], strict=True)))

    tensors, conv = problem["tensors"], problem["conv"]
    shapes = {tensor["name"]: tensor["shape"] for tensor in tensors}
    flops = 2 * math.prod(shapes["y"] + shapes["w"][1:] if conv else shapes["d"] + shapes["a"][-1:])
    rate = TF32_FLOPS if problem["tf32"] else FLOPS[width(tensors[0])]
    rate = DEPTHWISE_FLOPS if conv and conv["groups"] == conv["c"] > 1 else rate
    size = sum(span(tensor) * width(tensor) for tensor in tensors)
    return bool(flops > 0 and size <= MOST_BYTES and flops / rate + size / BYTES_PER_SECOND <= MOST_SECONDS)


def find_sources() -> dict[str, Callable[[random.Random], list[Problem]]]:
    sources: dict[str, Callable[[random.Random], list[Problem]]] = {}
    for package, build in (
        ("torchvision", torchvision_model),
        ("timm", timm_model),
        ("transformers", transformers_model),
    ):
        if importlib.util.find_spec(package):
            sources[package] = functools.partial(draw_from_model, build)
        else:
            print(f"skipped {package}, which is not installed", file=sys.stderr)
    if (folder := os.environ.get("WARPTUNE_WORKLOADS")) and Path(folder).is_dir():
        sources["workloads"] = functools.partial(draw_from_files, Path(folder))
    else:
        print("skipped the workloads, as WARPTUNE_WORKLOADS names no folder", file=sys.stderr)
    return sources


def sample(seed: int, count: int) -> list[str]:
    """Takes a few layers at a time from the source that has given the fewest."""
    sources, dice = find_sources(), random.Random(seed)
    given, empty_draws = dict.fromkeys(sources, 0), dict.fromkeys(sources, 0)
    names: dict[str, str] = {}  # Of each canonical line.
    while len(names) < count and (live := [each for each in sources if empty_draws[each] < MOST_EMPTY_DRAWS]):
        source = min(live, key=given.__getitem__)
        try:
            problems = sources[source](dice)
        except (RuntimeError, ValueError) as error:
            print(f"skipped a draw from {source}: {str(error).strip().splitlines()[0]}", file=sys.stderr)
            problems = []
        fresh = [problem for problem in problems if problem["text"] not in names and is_quick(problem)]
        chosen = dice.sample(fresh, min(LAYERS_PER_DRAW, len(fresh), count - len(names)))
        for problem in chosen:
            names[problem["text"]] = f"{problem['name']}.{len(names) + 1}"
        given[source] += len(chosen)
        empty_draws[source] = 0 if chosen else empty_draws[source] + 1
    return [line.replace(" ", f" name={name} ", 1) for line, name in names.items()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=150, metavar="N", help="how many layers (default: 150)")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    if not shutil.which("warptune"):
        parser.error("warptune is not on PATH; add build/bin or a bundle's bin")
    os.environ["HF_HUB_OFFLINE"] = "1"
    warnings.simplefilter("ignore")
    lines = sample(arguments.seed, arguments.count)
    print(f"# bench/sample_layers.py --seed {arguments.seed} --count {arguments.count}", *lines, sep="\n")
    if len(lines) < arguments.count:
        print(f"the sources gave only {len(lines)} layers; add a source, or lower --count", file=sys.stderr)
    return int(len(lines) < arguments.count)


if __name__ == "__main__":
    sys.exit(main())
