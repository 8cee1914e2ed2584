"""The linear layers of a model that transformers has built, named and joined as docs/workloads.md says.

Sizes come from the weights and counts from a forward pass. Names decide only what is joined, and how --tp splits it.
"""

import collections
import dataclasses
import re
from typing import Any

import torch
from transformers.activations import ACT2CLS
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming
from transformers.pytorch_utils import Conv1D

from ._model_calls import TOKENS, Call, is_experts, trace_calls

_QUERY = ("q_proj", "query", "q", "q_lin", "wq", "query_proj")
_KEY = ("k_proj", "key", "k", "k_lin", "wk", "key_proj")
_VALUE = ("v_proj", "value", "v", "v_lin", "wv", "value_proj")
_QKV = ("qkv", "qkv_proj", "query_key_value", "c_attn", "Wqkv")
_OUT = ("o_proj", "out_proj", "dense", "c_proj", "proj", "o", "wo", "Wo", "out_lin", "projection", "projection_layer")
_GATE = ("gate_proj", "w1", "wi_0")
_UP = ("up_proj", "w3", "wi_1")
_WHOLE_UP = (
    *_UP, "gate_up_proj", "fc1", "linear_fc1", "c_fc", "dense_h_to_4h", "fc_in", "Wi", "lin1", "input_linear",
    "intermediate_dense",
)  # fmt: skip
_DOWN = (
    "down_proj", "w2", "fc2", "linear_fc2", "c_proj", "dense_4h_to_h", "fc_out", "Wo", "lin2", "output_linear",
    "output_dense",
)  # fmt: skip
_LATENT_ATTENTION = {
    "q_a_proj": ("q_a", "none"),
    "q_b_proj": ("q_b", "outputs"),
    "q_proj": ("q", "outputs"),
    "kv_a_proj_with_mqa": ("kv_a", "none"),
    "kv_b_proj": ("kv_b", "outputs"),
}
_CONVOLUTIONS = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)
_ACTIVATIONS = {kind[0] if isinstance(kind, tuple) else kind: name for name, kind in reversed(ACT2CLS.items())}
_ACTIVATIONS[torch.nn.GELU] = "gelu"
# Parameters of two or more axes that are looked up, added or multiplied by element.
_NO_PRODUCT = re.compile(r"A_log|bias|(embed|embeddings?|embedding_table|tokens?|norm\.weight)$")


@dataclasses.dataclass
class Layer:
    """client/cli/workloads/linear_layer.h describes the fields."""

    name: str
    n: int
    k: int
    parts: list[list[str]]
    has_bias: bool = False
    weights_by_rows: bool = False
    count: int = 1
    activation: str = ""
    experts: int = 0
    experts_per_token: int = 0
    split: str = "unknown"
    heads: int = 0
    key_heads: int = 0
    key_width: int = 0
    is_vision: bool = False

    @property
    def path(self) -> str:
        return self.parts[0][0]


@dataclasses.dataclass
class Listing:
    layers: list[Layer] = dataclasses.field(default_factory=list)
    skipped: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _is_vision(path: str) -> bool:
    return re.search(r"vision|visual", path) is not None


def _summary(paths: list[str]) -> str:
    """The paths, with * for each block's number."""
    return ", ".join(dict.fromkeys(re.sub(r"\.\d+(?=\.|$)", ".*", path) for path in paths))


def _is_router(module: Any) -> bool:
    weight = getattr(module, "weight", None)
    return re.search(r"Router|Gate$|Gating", type(module).__name__) is not None and getattr(weight, "ndim", 0) == 2


def _changes_rows(module: Any) -> bool:
    """Whether a block with this module may pool its tokens, or pad them to whole windows."""
    return re.search("Conv[123]d|Pool", type(module).__name__) is not None or _size(module, "window_size") > 0


class _Lister:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._modules: dict[str, Any] = dict(model.named_modules())
        self._products = {
            path: module
            for path, module in self._modules.items()
            if isinstance(module, (torch.nn.Linear, Conv1D)) or _is_router(module) or is_experts(module)
        }
        self._calls = trace_calls(model, list(self._products.values()))
        self._layers: dict[str, Layer] = {}  # By the path of the first part.
        self._left_out: dict[str, list[str]] = collections.defaultdict(list)  # By the reason.
        self._around_vision: list[str] = []
        self._notes: list[str] = []

    def listing(self) -> Listing:
        for path, module in self._products.items():
            (self._add_experts if is_experts(module) else self._add_linear)(path, module)
        families: dict[str, dict[str, Layer]] = collections.defaultdict(dict)
        for path, layer in self._layers.items():
            families[_parent(path)][path.rpartition(".")[2]] = layer
        for parent, family in families.items():
            self._name_attention(parent, family)
            self._name_mlp(parent, family)
        self._name_others()
        self._keep_plain_stack([layer for layer in self._layers.values() if layer.is_vision])
        if self._calls is None:
            self._keep_plain_stack([layer for layer in self._layers.values() if not layer.is_vision])
            self._notes.append("the model cannot be run on text alone, so each block is taken to run once on --tokens")
        self._report_other_weights()
        self._add_checkpoint_names()

        if any(layer.is_vision for layer in self._layers.values()):
            self._notes.append("the vision blocks are listed with --tokens as their patches")
            if self._around_vision:
                self._notes.append(f"the layers around the vision blocks are left out: {_summary(self._around_vision)}")
        elif self._around_vision:
            self._left_out["their rows depend on the image"] = self._around_vision
        skipped = [f"{_summary(paths)}: {reason}" for reason, paths in self._left_out.items()]
        return Listing(sorted(self._layers.values(), key=lambda layer: layer.is_vision), skipped, self._notes)

    def _token_calls(self, path: str, n: int, k: int) -> list[Call]:
        """The calls that multiply one row for each token. It reports the others."""
        assert self._calls is not None
        module = self._products[path]
        calls = self._calls[module]
        fitting = [
            call
            for call in calls
            if call.input.numel() == TOKENS * k
            and (_is_router(module) or (call.input.shape[-1], *call.output_shape[-1:]) == (k, n))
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
            is_wrapped = path.endswith(".linear") and len(list(self._modules[_parent(path)].children())) == 1
            self._layers[_parent(path) if is_wrapped else path] = layer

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
                layer.activation = self._activation(path)
            self._layers[f"{path}.{weight}"] = layer

    def _can_join(self, layers: list[Layer]) -> bool:
        """Whether they multiply the same input."""
        calls = [self._calls[self._products[layer.path]] if self._calls else [] for layer in layers]
        inputs = {tuple(id(call.input) for call in each) for each in calls}
        return len(inputs) == 1 and len({(layer.k, layer.count, layer.weights_by_rows) for layer in layers}) == 1

    def _join(self, layers: list[Layer]) -> Layer:
        first, *others = layers
        for other in others:
            first.n += other.n
            first.has_bias |= other.has_bias
            first.parts += other.parts
            del self._layers[other.path if other.path in self._layers else _parent(other.path)]
        return first

    def _name_attention(self, parent: str, family: dict[str, Layer]) -> None:
        module = self._modules[parent]
        query, key, value, qkv, out = (_first(family, names) for names in (_QUERY, _KEY, _VALUE, _QKV, _OUT))
        out = out or self._layers.get(f"{_parent(parent)}.output.dense")  # As in BERT.
        if out is None or (query is None and qkv is None and "kv_b_proj" not in family):
            return
        head = _size(module, "head_dim", "attention_head_size", "head_size")
        heads = out.k // head if head and out.k % head == 0 else 0
        if "kv_b_proj" in family:
            heads = _size(module, "num_heads")
            for leaf in family.keys() & _LATENT_ATTENTION.keys():
                family[leaf].name, family[leaf].split = _LATENT_ATTENTION[leaf]
                family[leaf].heads = heads
            out.name, out.split, out.heads = "out", "inputs", heads
            return
        # Blocks that reuse another's keys have none, and some take their keys as values.
        parts = [each for each in ((qkv,) if qkv else (query, key, value)) if each]
        if not self._can_join(parts):
            return
        qkv = self._join(parts)
        qkv.name, out.name = "qkv", "out"
        if not heads:
            return
        if len(parts) > 1 or qkv is query:
            qkv.key_width = sum(part.n for part in parts[1:])
            key_heads, rest = divmod(key.n if key else 0, head)
        else:
            qkv.key_width = qkv.n - out.k
            key_heads, rest = divmod(qkv.key_width, 2 * head)
        if rest == 0 and key_heads >= 0:
            qkv.split, qkv.heads, qkv.key_heads = "outputs", heads, key_heads
            out.split, out.heads = "inputs", heads

    def _name_mlp(self, parent: str, family: dict[str, Layer]) -> None:
        gate, up, down = (_first(family, names) for names in (_GATE, _WHOLE_UP, _DOWN))
        if parent.endswith(".intermediate"):  # As in BERT.
            up, down = family.get("dense"), self._layers.get(f"{_parent(parent)}.output.dense")
        if up is None or down is None or up.experts:
            return
        if gate and gate.n == up.n == down.k and self._can_join([gate, up]):
            up = self._join([gate, up])
        elif gate or up.n not in (down.k, 2 * down.k):
            return
        if up.n == down.k:
            # A third layer may be a gate under another name, and then the activation may be that one's.
            up.activation = self._activation(parent) if len(family) <= 2 else f"of {_summary([parent])}"
        prefix = "shared_" if "shared" in parent.rpartition(".")[2] and self._has_experts(_parent(parent)) else ""
        up.name, up.split = f"{prefix}up", "outputs"
        down.name, down.split = f"{prefix}down", "inputs"

    def _has_experts(self, path: str) -> bool:
        return any(map(is_experts, self._modules[path].modules()))

    def _activation(self, path: str) -> str:
        """As a config.json names it."""
        found = [child for child in self._modules[path].children() if type(child) in _ACTIVATIONS]
        if len(found) != 1:
            return f"of {type(self._modules[path]).__name__}"
        return "gelu_new" if getattr(found[0], "approximate", "") == "tanh" else str(_ACTIVATIONS[type(found[0])])

    def _name_others(self) -> None:
        head = self._model.get_output_embeddings()
        for path, layer in self._layers.items():
            module = self._products.get(layer.path)
            if layer.split != "unknown":
                continue
            if module is head or path == "lm_head":
                layer.name, layer.split = "head", "vocabulary"
            elif path.endswith(".shared_expert_gate"):
                layer.name, layer.split = "shared_router", "none"
            elif _is_router(module) or re.search(r"\.(router|router\.proj|(mlp|moe|router)\.gate)$", path):
                layer.name, layer.split = "router", "none"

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
            self._notes.append(f"convolutions are left out: {_summary(convolutions)}")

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


def _first(family: dict[str, Layer], names: tuple[str, ...]) -> Layer | None:
    return next((family[name] for name in names if name in family), None)


def _size(module: Any, *names: str) -> int:
    """The first of these attributes that the module has, or 0."""
    return next((size for name in names if isinstance(size := getattr(module, name, None), int)), 0)


def list_layers(model: Any) -> Listing:
    return _Lister(model).listing()
