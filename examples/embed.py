"""Compare the meaning of sentences with MiniLM, loaded from its ONNX file.

python examples/embed.py "A cat sits on the mat." "A kitten rests on a rug." "Stocks fell."
"""

import argparse
import itertools

import numpy as np
from tokenizing import load_tokenizer

import nnapi

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = ["A cat sits on the mat.", "A kitten rests on a rug.", "Stocks fell sharply today."]


def embed(context, sentences):
    """One unit vector for each sentence: the mean of its tokens' states."""
    encodings = load_tokenizer(REPOSITORY).encode_batch(sentences)
    mask = np.array([each.attention_mask for each in encodings])
    length = mask.sum(axis=1).max()  # the tokenizer pads to 128, but the model takes any length
    mask, ids = mask[:, :length], np.array([each.ids for each in encodings])[:, :length]
    model = nnapi.load_onnx(f"hf://{REPOSITORY}/onnx/model.onnx", context)
    outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    sums = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    if len(arguments.sentences) < 2:
        parser.error("give at least two sentences")
    with nnapi.create_context(arguments.backend) as context:
        vectors = embed(context, arguments.sentences)
    pairs = itertools.combinations(zip(arguments.sentences, vectors, strict=True), 2)
    for (first, first_vector), (second, second_vector) in pairs:
        print(f"{first_vector @ second_vector:6.3f}  {first!r}  {second!r}")


if __name__ == "__main__":
    main()
