"""One decode step of a Llama-style decoder with random weights, in plain PyTorch, with Llama 3 8B's layers."""

import torch
from torch import nn
from torch.nn import functional

WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD = 4096, 14336, 32, 8, 128
LAYERS, VOCABULARY, CONTEXT, BATCH = 8, 32000, 512, 1


def rotate(x, cos, sin):
    return torch.addcmul(x * cos, x.flip(-2), sin).flatten(-2)


class Layer(nn.Module):
    def __init__(self, **where):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH, 1e-5, **where), nn.RMSNorm(WIDTH, 1e-5, **where)
        self.q, self.o = (nn.Linear(WIDTH, WIDTH, bias=False, **where) for _ in range(2))
        self.k, self.v = (nn.Linear(WIDTH, KV_HEADS * HEAD, bias=False, **where) for _ in range(2))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False, **where) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False, **where)
        self.register_buffer("cache", torch.randn(2, BATCH, KV_HEADS, CONTEXT, HEAD, **where))

    def forward(self, x, cos, sin):
        h, (keys, values) = self.attention_norm(x), self.cache
        # The query heads that share a key stand where a sequence's positions would.
        queries = rotate(self.q(h).view(BATCH, KV_HEADS, HEADS // KV_HEADS, 2, HEAD // 2), cos, sin)
        keys[:, :, -1] = rotate(self.k(h).view(BATCH, KV_HEADS, 2, HEAD // 2), cos, sin)
        values[:, :, -1] = self.v(h).view(BATCH, KV_HEADS, HEAD)
        x = x + self.o(functional.scaled_dot_product_attention(queries, keys, values).reshape(BATCH, WIDTH))
        h = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Decoder(nn.Module):
    def __init__(self, **where):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH, **where)
        self.layers = nn.ModuleList(Layer(**where) for _ in range(LAYERS))
        self.norm, self.head = nn.RMSNorm(WIDTH, 1e-5, **where), nn.Linear(WIDTH, VOCABULARY, bias=False, **where)
        angles = (CONTEXT - 1) * 500000 ** (-torch.arange(0, HEAD, 2) / HEAD)
        self.register_buffer("cos", torch.stack([angles.cos(), angles.cos()]).to(**where))
        self.register_buffer("sin", torch.stack([-angles.sin(), angles.sin()]).to(**where))

    def forward(self, tokens):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return self.head(self.norm(x))


def make(device="cuda"):
    """The model and its input."""
    torch.manual_seed(0)
    return Decoder(device=device, dtype=torch.bfloat16).eval(), torch.randint(VOCABULARY, (BATCH,), device=device)


if __name__ == "__main__":
    model, tokens = make()
    with torch.inference_mode():
        print("the decoder's next tokens:", model(tokens).argmax(-1).tolist())
