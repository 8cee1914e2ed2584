"""Finds the linear layers of a model. Sizes come from the weights, and counts from a forward pass."""

import collections
import dataclasses
import re
from typing import Any

import torch
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming
from transformers.pytorch_utils import Conv1D

from .._torch.gates import gate_of
from .calls import TOKENS, LayerCall, is_experts, trace_calls
from .layer import Layer, activation_of, is_router, parent_of, size_of, summary
from .naming import Namer

_CONVOLUTIONS = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)
# Parameters of two or more axes that are looked up, added or multiplied by element.
_NO_PRODUCT = re.compile(r"A_log|bias|(embed|embeddings?|embedding_table|tokens?|norm\.weight)$")


def _is_vision(path: str) -> bool:
    return re.search(r"vision|visual", path) is not None


def _changes_rows(module: Any) -> bool:
    """Whether a block with this module may pool its tokens, or pad them to whole windows."""
    return re.search("Conv[123]d|Pool", type(module).__name__) is not None or size_of(module, "window_size") > 0


class Lister:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._modules: dict[str, Any] = dict(model.named_modules())
        self._products = {
            path: module
            for path, module in self._modules.items()
            if isinstance(module, (torch.nn.Linear, Conv1D)) or is_router(module) or is_experts(module)
        }
        self._calls = trace_calls(model, list(self._products.values()))
        self._layers: dict[str, Layer] = {}  # Keyed by the path of each layer's first part.
        self._left_out: dict[str, list[str]] = collections.defaultdict(list)  # The paths for each reason.
        self._around_vision: list[str] = []
        self._notes: list[str] = []

    def listing(self) -> dict[str, list[Any]]:
        """The answer for the `warptune` program."""
        for path, module in self._products.items():
            (self._add_experts if is_experts(module) else self._add_linear)(path, module)
        Namer(self._layers, self._modules, self._calls).name_all(self._model.get_output_embeddings())
        self._keep_plain_stack([layer for layer in self._layers.values() if layer.is_vision])
        if self._calls is None:
            self._keep_plain_stack([layer for layer in self._layers.values() if not layer.is_vision])
            self._notes.append("the model cannot be run on text alone, so each block is taken to run once on --tokens")
        self._report_other_weights()
        self._add_checkpoint_names()

        if any(layer.is_vision for layer in self._layers.values()):
            self._notes.append("the vision blocks are listed with --tokens as their patches")
            if self._around_vision:
                self._notes.append(f"the layers around the vision blocks are left out: {summary(self._around_vision)}")
        elif self._around_vision:
            self._left_out["their rows depend on the image"] = self._around_vision
        skipped = [f"{summary(paths)}: {reason}" for reason, paths in self._left_out.items()]
        layers = sorted(self._layers.values(), key=lambda layer: layer.is_vision)
        return {"layers": [*map(dataclasses.asdict, layers)], "skipped": skipped, "notes": self._notes}

    def _token_calls(self, path: str, n: int, k: int) -> list[LayerCall]:
        """The calls that multiply one row for each token. It reports the others."""
        assert self._calls is not None
        module = self._products[path]
        calls = self._calls[module]
        fitting = [
            call
            for call in calls
            if call.input.numel() == TOKENS * k
            and (is_router(module) or (call.input.shape[-1], *call.output_shape[-1:]) == (k, n))
        ]
        if not calls:
            self._left_out["not called as a layer in a pass over text"].append(path)
        elif len(fitting) < len(calls):
            self._left_out["called on other rows than one for each token"].append(path)
        return fitting

    def _add_linear(self, path: str, module: Any) -> None:
        by_rows = isinstance(module, Conv1D)
        n, k = reversed(module.weight.shape) if by_rows else module.weight.shape
        is_vision = _is_vision(path) and not (self._calls and self._calls[module])
        count = 1 if is_vision or self._calls is None else len(self._token_calls(path, n, k))
        if count > 0 and n * k > 0:
            has_bias = isinstance(getattr(module, "bias", None), torch.Tensor)
            name = re.sub(r"\W", "_", re.sub(r"^.*\.\d+\.|^model\.", "", path))
            layer = Layer(name, n, k, [[path]], has_bias, by_rows, count, is_vision=is_vision)
            # Gemma wraps each layer of its vision blocks in a module of its own.
            is_wrapped = path.endswith(".linear") and len(list(self._modules[parent_of(path)].children())) == 1
            self._layers[parent_of(path) if is_wrapped else path] = layer

    def _add_experts(self, path: str, module: Any) -> None:
        if self._calls is None:
            self._left_out["the model cannot be run to see how many experts a token takes"].append(path)
            return
        up = "gate_up_proj" if module.has_gate else "up_proj"
        width = getattr(module, up).shape[1 if module.is_transposed else 2]
        calls = self._token_calls(path, width, width)
        if not calls:
            return
        for name, weight, split in ("expert_up", up, "outputs"), ("expert_down", "down_proj", "inputs"):
            experts, n, k = getattr(module, weight).shape
            n, k = (k, n) if module.is_transposed else (n, k)
            stored = ("gate_proj", "up_proj") if weight == "gate_up_proj" else (weight,)
            parts = [[f"{path}.{weight}", f"{path}.{each}.{part}"] for each in (0, experts - 1) for part in stored]
            layer = Layer(name, n, k, parts, module.has_bias, module.is_transposed, len(calls), split=split)
            layer.experts, layer.experts_per_token = experts, calls[0].experts_per_token
            if weight == "up_proj":
                layer.activation = activation_of(self._modules[path])
            if weight == "gate_up_proj" and (gate := gate_of(module)):
                layer.gate = gate.activation
            self._layers[f"{path}.{weight}"] = layer

    def _keep_plain_stack(self, layers: list[Layer]) -> None:
        """Of layers that were not seen to run, keeps the largest stack of equal blocks of attention and an MLP."""
        stacks: dict[str, dict[str, list[Layer]]] = collections.defaultdict(lambda: collections.defaultdict(list))
        for layer in layers:
            if place := re.match(r"(.*?)\.(\d+)\.", layer.path):
                stacks[place[1]][place[2]].append(layer)
        plain: list[Layer] = []
        for path, blocks in stacks.items():
            first, *others = [sorted((each.name, each.n, each.k) for each in block) for block in blocks.values()]
            is_plain = [name for name, _, _ in first] == ["down", "out", "qkv", "up"]
            resizes = any(map(_changes_rows, self._modules[path].modules()))
            if is_plain and not resizes and all(other == first for other in others):
                plain = max(plain, [layer for block in blocks.values() for layer in block], key=len)
        dropped = {id(layer) for layer in layers} - {id(layer) for layer in plain}
        for path, layer in list(self._layers.items()):
            if id(layer) in dropped:
                paths = self._around_vision if layer.is_vision else self._left_out["their rows are not known"]
                paths += [part[0] for part in layer.parts]
                del self._layers[path]

    def _report_other_weights(self) -> None:
        convolutions = []
        for path, module in self._modules.items():
            if isinstance(module, _CONVOLUTIONS):
                convolutions.append(path)
            elif not isinstance(module, torch.nn.Embedding) and not is_experts(module):
                for name, weight in module.named_parameters(path, recurse=False):
                    is_layer = path in self._products and weight is module.weight
                    if sum(size > 1 for size in weight.shape) > 1 and not is_layer and not _NO_PRODUCT.search(name):
                        others = self._around_vision if _is_vision(name) else self._left_out["not a linear layer"]
                        others.append(name)
        if convolutions:
            self._notes.append(f"convolutions are left out: {summary(convolutions)}")

    def _add_checkpoint_names(self) -> None:
        """A quantization_config names modules as the checkpoint does, and transformers renames some as it loads."""
        conversions = get_model_conversion_mapping(self._model, add_legacy=False)
        renamings = [each.reverse_transform() for each in reversed(conversions) if isinstance(each, WeightRenaming)]
        for names in (part for layer in self._layers.values() for part in layer.parts):
            for name in list(names):
                stored = f"{name}.weight"
                for renaming in renamings:
                    stored = renaming.rename_source_key(stored)[0]
                if (stored := stored.removesuffix(".weight")) not in names:
                    names.append(stored)
