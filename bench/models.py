#!/usr/bin/env python3
"""Times stock models with warptune against torch.compile and eager PyTorch, and prints Markdown.

The models come from transformers, with random weights and their real widths. Each is timed in a CUDA graph and without
one. A ratio is PyTorch's time over warptune's, so above 1 favours warptune. An error is the distance from the same
model in f32 without tf32, relative to its norm. Exit status 1 if warptune's error is clearly larger than PyTorch's.
"""

import argparse
import copy
import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn

import warptune.torch

ROUNDS, ROUND_MS = 11, 20
MOST_ERROR_RATIO = 1.25


@dataclass(frozen=True)
class Scenario:
    """A model, the shapes of its inputs, and how it is run."""

    kind: str  # transformers' class.
    config: dict[str, Any]
    inputs: dict[str, tuple[int, ...]]
    dtype: torch.dtype = torch.bfloat16
    trains: bool = False
    autocast: bool = False
    channels_last: bool = False


LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256}
LLAMA = LLAMA_8B | {"num_hidden_layers": 4, "use_cache": False}
BERT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
SENTENCES, IMAGES = {"input_ids": (64, 128)}, {"pixel_values": (64, 3, 224, 224)}
SCENARIOS = {
    "llama_1_token": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (1, 1)}),
    "llama_32_tokens": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (32, 1)}),
    "llama_prefill": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (1, 2048)}),
    "gpt2": Scenario("GPT2LMHeadModel", {"use_cache": False}, {"input_ids": (8, 1024)}),
    "bert": Scenario("BertModel", BERT, SENTENCES),
    "bert_training": Scenario("BertModel", BERT | {"num_hidden_layers": 4}, SENTENCES, trains=True),
    "bert_autocast": Scenario("BertModel", BERT | {"num_hidden_layers": 4}, SENTENCES, torch.float32, True, True),
    "resnet50_f32": Scenario("ResNetForImageClassification", {}, IMAGES, torch.float32),
    "resnet50_f16": Scenario("ResNetForImageClassification", {}, IMAGES, torch.float16, channels_last=True),
    "convnext": Scenario("ConvNextForImageClassification", {"layer_scale_init_value": 0.5}, IMAGES, channels_last=True),
    "vit": Scenario("ViTModel", {}, IMAGES),
    "whisper": Scenario(
        "WhisperModel", {"use_cache": False}, {"input_features": (8, 80, 3000), "decoder_input_ids": (8, 64)}
    ),
}


def built(scenario: Scenario, device: str) -> tuple[nn.Module, dict[str, torch.Tensor]]:
    kind = getattr(transformers, scenario.kind)
    with torch.device(device):
        model = kind(kind.config_class(**scenario.config)).to(scenario.dtype).eval()
        inputs = {
            name: torch.randint(model.config.vocab_size, shape)
            if name.endswith("ids")
            else torch.randn(shape).to(scenario.dtype)
            for name, shape in scenario.inputs.items()
        }
    if scenario.channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = {name: tensor.contiguous(memory_format=torch.channels_last) for name, tensor in inputs.items()}
    return model, inputs


def step(scenario: Scenario, model: nn.Module, inputs: dict[str, torch.Tensor], casts: bool) -> list[torch.Tensor]:
    """The model's output or, in training, the gradients of its matrices."""
    device = next(iter(inputs.values())).device.type
    with torch.set_grad_enabled(scenario.trains), torch.autocast(device, torch.bfloat16, enabled=casts):
        output = model(**inputs)[0]
        if not scenario.trains:
            return [output]
        loss = output.float().sin().mean()
    found = torch.autograd.grad(loss, [*model.parameters()], materialize_grads=True)
    return [each for each in found if each.dim() > 1]


def exact_result(scenario: Scenario, model: nn.Module, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    wide = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return step(scenario, copy.deepcopy(model).float(), wide, False)


def error_of(found: Sequence[torch.Tensor], exact: Sequence[torch.Tensor]) -> float:
    distances = torch.stack([(a.float() - b).norm() for a, b in zip(found, exact, strict=True)])
    return float(distances.norm() / torch.stack([each.norm() for each in exact]).norm())


def in_graph(run: Callable[[], Any]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        run()
    return graph.replay


def milliseconds(run: Callable[[], Any], repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / repeats


def times_of(runs: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Medians of rounds in which the runs take turns, each with and without a CUDA graph."""
    runs = runs | {f"{name} in a graph": in_graph(run) for name, run in runs.items()}
    repeats = {name: max(1, round(ROUND_MS / milliseconds(run, 2))) for name, run in runs.items()}
    rounds = [{name: milliseconds(run, repeats[name]) for name, run in runs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in runs}


@dataclass(frozen=True)
class Outcome:
    milliseconds: dict[str, float]
    errors: dict[str, float]
    first_call_seconds: dict[str, float]

    def ratios(self) -> list[float]:
        pairs = [(theirs + graph, ours + graph) for ours, theirs in RIVALS.items() for graph in (" in a graph", "")]
        return [self.milliseconds[theirs] / self.milliseconds[ours] for theirs, ours in pairs]

    def is_wrong(self) -> bool:
        return not all(self.errors[a] <= MOST_ERROR_RATIO * self.errors[b] + 1e-5 for a, b in RIVALS.items())


RIVALS = {"backend": "inductor", "accelerate": "eager"}
HEADER = (
    "| model | torch.compile in a graph, ms | backend in a graph | backend | accelerate in a graph | accelerate "
    "| backend's error | torch.compile's | first call, s | torch.compile's |\n|---|" + "--:|" * 9
)


def measure(scenario: Scenario, device: str, budget: float | None) -> Outcome:
    torch.compiler.reset()
    torch.manual_seed(0)
    model, inputs = built(scenario, device)
    exact = exact_result(scenario, model, inputs)
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    models = {
        "eager": model,
        "inductor": torch.compile(model),
        "backend": torch.compile(model, backend="warptune", options={} if budget is None else {"budget": budget}),
        "accelerate": warptune.torch.accelerate(copy.deepcopy(model, shared)),
    }
    runs = {name: functools.partial(step, scenario, each, inputs, scenario.autocast) for name, each in models.items()}
    errors, seconds = {}, {}
    for name, run in runs.items():
        start = time.monotonic()
        if name == "accelerate":
            with warptune.tuning(budget=1):
                run()
        errors[name], seconds[name] = error_of(run(), exact), time.monotonic() - start
    return Outcome(times_of(runs), errors, seconds)


def table_row(name: str, outcome: Outcome) -> str:
    cells = [f"{outcome.milliseconds['inductor in a graph']:.3f}", *(f"{ratio:.3f}" for ratio in outcome.ratios())]
    cells += [f"{outcome.errors[each]:.1e}" for each in ("backend", "inductor")]
    cells += [f"{outcome.first_call_seconds[each]:.0f}" for each in ("backend", "inductor")]
    return f"| {name}{' **wrong**' if outcome.is_wrong() else ''} | {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="the backend's, for each model")
    parser.add_argument("--report", action="store_true", help="also print warptune's report on each model")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in SCENARIOS]:
        parser.error(f"there is no model {unknown[0]!r}; choose from {', '.join(SCENARIOS)}")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n\n{HEADER}")
    outcomes = []
    for name in arguments.models or SCENARIOS:
        warptune.default_client().refresh()
        outcomes.append(measure(SCENARIOS[name], "cuda", arguments.budget))
        print(table_row(name, outcomes[-1]), flush=True)
        if arguments.report:
            print(warptune.torch.report(), file=sys.stderr)
    means = [statistics.geometric_mean(each) for each in zip(*(outcome.ratios() for outcome in outcomes), strict=True)]
    print(f"| geometric mean | | {' | '.join(f'{mean:.3f}' for mean in means)} | | | | |")
    return int(any(outcome.is_wrong() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
