"""Continue a text greedily with DistilGPT-2, whose key-value cache never leaves the device.

python examples/generate.py "The best way to learn a language is"
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizing import load_tokenizer

import nnapi

REPOSITORY = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH, POSITIONS = 6, 12, 768, 1024
HEAD_WIDTH = WIDTH // HEADS
END_OF_TEXT = 50256
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


def build_step(context, length):
    """From a token, its position and the caches, to the next token and the new caches."""
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    builder = nnapi.MLGraphBuilder(context)
    outputs = {}

    def weight(name):
        return builder.constant(weights[f"transformer.{name}"])

    def dense(x, name):
        return builder.gemm(x, weight(f"{name}.weight"), c=weight(f"{name}.bias"), label=name)

    def norm(x, name):
        scale, bias = weight(f"{name}.weight"), weight(f"{name}.bias")
        return builder.layer_normalization(x, scale=scale, bias=bias, label=name)

    def tanh_gelu(x):
        return 0.5 * x * (1 + builder.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))

    token, position = (builder.input(name, [1], "int32") for name in ("token", "position"))
    slots = builder.constant(np.arange(length, dtype=np.int32))
    is_filled = builder.lesser_or_equal(slots, position)
    is_current = builder.reshape(builder.equal(slots, position), [length, 1])

    def remember(name, entry):
        cache = builder.input(name, [HEADS, length, HEAD_WIDTH])
        outputs[name] = builder.where(is_current, entry, cache, label=name)
        return outputs[name]

    def attend(x, layer):
        projected = builder.reshape(dense(x, f"h.{layer}.attn.c_attn"), [3 * HEADS, 1, HEAD_WIDTH])
        query, key, value = builder.split(projected, 3)
        keys, values = remember(f"keys{layer}", key), remember(f"values{layer}", value)
        scores = query @ builder.transpose(keys, permutation=[0, 2, 1]) / HEAD_WIDTH**0.5
        scores = builder.where(is_filled, scores, builder.constant(-np.inf, "float32"))
        mixed = builder.reshape(builder.softmax(scores, 2) @ values, [1, WIDTH])
        return dense(mixed, f"h.{layer}.attn.c_proj")

    embeddings = weight("wte.weight")
    x = builder.gather(embeddings, token) + builder.gather(weight("wpe.weight"), position)
    for layer in range(LAYERS):
        x = x + attend(norm(x, f"h.{layer}.ln_1"), layer)
        hidden = tanh_gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"))
        x = x + dense(hidden, f"h.{layer}.mlp.c_proj")
    logits = builder.gemm(norm(x, "ln_f"), embeddings, b_transpose=True, label="logits")
    return builder.build({"next": builder.arg_max(logits, 1), **outputs})


def generate(context, prompt, count):
    """Yield up to `count` tokens that follow the prompt's."""
    length = len(prompt) + count
    graph = build_step(context, length)
    token, position, chosen = (
        context.create_tensor([1], "int32", readable=True, writable=True) for _ in range(3)
    )
    # A dispatch cannot write a tensor that it reads, so two sets of caches take turns.
    old, new = (
        {name: context.create_tensor([HEADS, length, HEAD_WIDTH]) for name in CACHES}
        for _ in range(2)
    )
    tokens = list(prompt)
    for index in range(length - 1):
        context.write_tensor(token, [tokens[index]])
        context.write_tensor(position, [index])
        context.dispatch(
            graph, {"token": token, "position": position, **old}, {"next": chosen, **new}
        )
        old, new = new, old
        if index + 1 == len(tokens):
            tokens.append(context.read_tensor(chosen).item())
            if tokens[-1] == END_OF_TEXT:
                return
            yield tokens[-1]


def complete(context, text, count):
    tokenizer = load_tokenizer(REPOSITORY)
    prompt = list(tokenizer.encode(text).ids) or [END_OF_TEXT]
    if count < 1 or len(prompt) + count > POSITIONS:
        raise ValueError(f"this prompt leaves room for 1 to {POSITIONS - len(prompt)} new tokens")
    return text + tokenizer.decode(list(generate(context, prompt, count)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    try:
        with nnapi.create_context(arguments.backend) as context:
            print(complete(context, arguments.prompt, arguments.tokens))
    except (ValueError, nnapi.MLError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
