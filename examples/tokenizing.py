"""The tokenizer of a model on the hub, for the examples that take text."""

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer


def load_tokenizer(repository):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    # tokenizers 1.0 added this step, and transformers still holds many users to 0.x.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
