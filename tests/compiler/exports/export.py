"""Writes the models in this folder. It needs torch, onnxscript and transformers."""

import math
from pathlib import Path

import onnx
import torch
import transformers
from torch.nn import functional

BATCH, LENGTH, HEADS, WIDTH = 2, 6, 4, 4
SIZE = HEADS * WIDTH


class Block(torch.nn.Module):
    def __init__(self, attend, key_heads=HEADS):
        super().__init__()
        self.attend = attend
        sizes = (SIZE, key_heads * WIDTH, key_heads * WIDTH)
        self.projections = torch.nn.ModuleList(torch.nn.Linear(SIZE, size) for size in sizes)
        self.first, self.second = (torch.nn.Linear(SIZE, SIZE) for _ in range(2))

    def forward(self, x, mask):
        heads = [it(x).view(BATCH, LENGTH, -1, WIDTH).transpose(1, 2) for it in self.projections]
        y = self.attend(*heads, mask[:, None, None, :] > 0).transpose(1, 2).reshape(x.shape)
        return functional.hardswish(self.second(functional.silu(self.first(y))))


class Packaged(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.MultiheadAttention(SIZE, HEADS, batch_first=True)

    def forward(self, x, mask):
        return self.inner(x, x, x, key_padding_mask=mask == 0)[0]


class Decoder(torch.nn.Module):
    def __init__(self, kind, **sizes):
        super().__init__()
        config = transformers.AutoConfig.for_model(
            kind,
            vocab_size=8,
            hidden_size=SIZE,
            num_hidden_layers=1,
            num_attention_heads=HEADS,
            max_position_embeddings=LENGTH,
            initializer_range=0.3,
            **sizes,
        )
        self.inner = transformers.AutoModel.from_config(config, attn_implementation="eager")

    def forward(self, x, mask):
        return self.inner(inputs_embeds=x, attention_mask=mask, use_cache=False).last_hidden_state


def by_hand(q, k, v, seen):
    scores = q @ k.transpose(-1, -2) / math.sqrt(WIDTH)
    return scores.masked_fill(~seen, -math.inf).softmax(-1) @ v


def causal(q, k, v, seen):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def grouped(q, k, v, seen):
    return functional.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)


def export(name, model, *, dynamo):
    path = Path(__file__).with_name(f"{name}-{'dynamo' if dynamo else 'script'}.onnx")
    x = torch.randn(BATCH, LENGTH, SIZE).to(next(model.parameters()).dtype)
    arguments = (x, torch.ones(BATCH, LENGTH, dtype=torch.long))
    options = {"input_names": ["x", "mask"], "opset_version": 18, "external_data": False}
    torch.onnx.export(model.eval(), arguments, path, dynamo=dynamo, **options)
    saved = onnx.load(path)
    graph = saved.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # which hold stack traces
    del graph.value_info[:]
    onnx.save(saved, path)


if __name__ == "__main__":
    torch.manual_seed(0)
    for dynamo in (False, True):
        export("by-hand", Block(by_hand), dynamo=dynamo)
        export("causal", Block(causal), dynamo=dynamo)
        export("masked", Block(functional.scaled_dot_product_attention), dynamo=dynamo)
        export("packaged", Packaged(), dynamo=dynamo)
    llama = Decoder("llama", num_key_value_heads=2, intermediate_size=24)
    export("grouped", Block(grouped, key_heads=2), dynamo=True)
    export("gpt2", Decoder("gpt2"), dynamo=True)
    export("llama", llama, dynamo=True)
    export("llama-float16", llama.half(), dynamo=True)
