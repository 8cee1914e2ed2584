"""Names and joins a model's linear layers as docs/workloads.md says, and decides how --tp splits each."""

import collections
import re
from typing import Any

from .calls import LayerCall, is_experts
from .layer import Layer, activation_of, is_router, parent_of, size_of, summary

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


def _first(siblings: dict[str, Layer], names: tuple[str, ...]) -> Layer | None:
    return next((siblings[name] for name in names if name in siblings), None)


class Namer:
    """Changes `layers` in place. They and the model's `modules` are keyed by their paths."""

    def __init__(
        self, layers: dict[str, Layer], modules: dict[str, Any], calls: dict[Any, list[LayerCall]] | None
    ) -> None:
        self._layers, self._modules, self._calls = layers, modules, calls

    def name_all(self, head: Any) -> None:
        """`head` is the module that gives the logits."""
        siblings_of: dict[str, dict[str, Layer]] = collections.defaultdict(dict)
        for path, layer in self._layers.items():
            siblings_of[parent_of(path)][path.rpartition(".")[2]] = layer
        for parent, siblings in siblings_of.items():
            self._name_attention(parent, siblings)
            self._name_mlp(parent, siblings)
        self._name_others(head)

    def _can_join(self, layers: list[Layer]) -> bool:
        """Whether the layers multiply the same input."""
        calls = [self._calls[self._modules[layer.path]] if self._calls else [] for layer in layers]
        inputs = {tuple(id(call.input) for call in each) for each in calls}
        return len(inputs) == 1 and len({(layer.k, layer.count, layer.weights_by_rows) for layer in layers}) == 1

    def _join(self, layers: list[Layer]) -> Layer:
        first, *others = layers
        for other in others:
            first.n += other.n
            first.has_bias |= other.has_bias
            first.parts += other.parts
            del self._layers[other.path if other.path in self._layers else parent_of(other.path)]
        return first

    def _name_attention(self, parent: str, siblings: dict[str, Layer]) -> None:
        module = self._modules[parent]
        query, key, value, qkv, out = (_first(siblings, names) for names in (_QUERY, _KEY, _VALUE, _QKV, _OUT))
        out = out or self._layers.get(f"{parent_of(parent)}.output.dense")  # As in BERT.
        if out is None or (query is None and qkv is None and "kv_b_proj" not in siblings):
            return
        head = size_of(module, "head_dim", "attention_head_size", "head_size")
        heads = out.k // head if head and out.k % head == 0 else 0
        if "kv_b_proj" in siblings:
            heads = size_of(module, "num_heads")
            for leaf in siblings.keys() & _LATENT_ATTENTION.keys():
                siblings[leaf].name, siblings[leaf].split = _LATENT_ATTENTION[leaf]
                siblings[leaf].heads = heads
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

    def _name_mlp(self, parent: str, siblings: dict[str, Layer]) -> None:
        gate, up, down = (_first(siblings, names) for names in (_GATE, _WHOLE_UP, _DOWN))
        if parent.endswith(".intermediate"):  # As in BERT.
            up, down = siblings.get("dense"), self._layers.get(f"{parent_of(parent)}.output.dense")
        if up is None or down is None or up.experts:
            return
        if gate and gate.n == up.n == down.k and self._can_join([gate, up]):
            up = self._join([gate, up])
        elif gate or up.n not in (down.k, 2 * down.k):
            return
        if up.n == down.k:
            # A third layer may be a gate under another name, and then the activation may be that one's.
            up.activation = activation_of(self._modules[parent]) if len(siblings) <= 2 else f"of {summary([parent])}"
        prefix = "shared_" if "shared" in parent.rpartition(".")[2] and self._has_experts(parent_of(parent)) else ""
        up.name, up.split = f"{prefix}up", "outputs"
        down.name, down.split = f"{prefix}down", "inputs"

    def _has_experts(self, path: str) -> bool:
        return any(map(is_experts, self._modules[path].modules()))

    def _name_others(self, head: Any) -> None:
        for path, layer in self._layers.items():
            module = self._modules.get(layer.path)
            if layer.split != "unknown":
                continue
            if module is head or path == "lm_head":
                layer.name, layer.split = "head", "vocabulary"
            elif path.endswith(".shared_expert_gate"):
                layer.name, layer.split = "shared_router", "none"
            elif is_router(module) or re.search(r"\.(router|router\.proj|(mlp|moe|router)\.gate)$", path):
                layer.name, layer.split = "router", "none"
