"""Answer a prompt with an ONNX decoder, greedily, and print the text as it comes.

python examples/generate.py smollm2/model.onnx "Why is the sky blue?"

The model is a path or hf://OWNER/REPO/FILE. docs/streams.md has the command that makes this one.
"""

import argparse
from itertools import islice

import numpy as np
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizing import chat_settings, home_of, load_tokenizer, pieces

import nnapi


def greedy_tokens(model, prompt, stops):
    """The tokens that follow the prompt's. The key-value cache stays in the stream."""
    with model.stream() as stream:
        tokens, length = prompt, 0
        while True:
            length += len(tokens)
            inputs = {
                "input_ids": tokens,
                "attention_mask": np.ones(length),
                "position_ids": np.arange(length - len(tokens), length),
            }
            taken = {
                name: np.array([inputs[name]], spec.data_type)
                for name, spec in stream.inputs.items()
                if name in inputs
            }
            token = int(stream.run(taken)["logits"][0, -1].argmax())
            if token in stops:
                return
            yield token
            tokens = [token]


def as_chat(chat, prompt):
    """In a sandbox, since the template is a program that came with the model."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return environment.from_string(chat["template"]).render(
        messages=[{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        **chat["special"],
    )


def generate(model, home, prompt, count, *, raw=False):
    """The pieces of the answer. With no chat template, or if `raw`, the prompt is continued."""
    tokenizer, chat = load_tokenizer(home), chat_settings(home)
    is_chat = bool(chat["template"]) and not raw
    text = as_chat(chat, prompt) if is_chat else prompt
    ids = list(tokenizer.encode(text, add_special_tokens=not is_chat).ids)
    if not ids:
        raise ValueError("the prompt is empty")
    return pieces(tokenizer, islice(greedy_tokens(model, ids, chat["stops"]), count), ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a decoder with a key-value cache")
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=200, help="the most to add")
    parser.add_argument("--raw", action="store_true", help="continue the prompt, with no template")
    parser.add_argument("--tokenizer", help="its folder or repository; by default the model's")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_intermixed_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    home = arguments.tokenizer or home_of(arguments.model)
    try:
        with nnapi.create_context(arguments.backend) as context:
            model = nnapi.load_onnx(arguments.model, context)
            answer = generate(model, home, arguments.prompt, arguments.tokens, raw=arguments.raw)
            for piece in answer:
                print(piece, end="", flush=True)
    except (OSError, TemplateError, TypeError, ValueError, nnapi.MLError) as error:
        parser.error(str(error))
    print()


if __name__ == "__main__":
    main()
