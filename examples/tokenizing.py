"""The tokenizer and the settings that come with a model, for the examples that take text.

They are read from the model's home: a folder, or a repository on the hub, as OWNER/REPO@REVISION.
"""

import json
import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, RepositoryNotFoundError
from tokenizers import Tokenizer


def home_of(model):
    """Of an ONNX file. Repositories keep theirs in `onnx/`, below the tokenizer."""
    if str(model).startswith("hf://"):
        return "/".join(model.removeprefix("hf://").split("/")[:2])
    folder = Path(model).absolute().parent
    is_below = folder.name == "onnx" and not (folder / "tokenizer.json").exists()
    return folder.parent if is_below else folder


def find(home, name):
    """The path of one of its files, or None."""
    if Path(home).is_dir():
        return Path(home, name) if Path(home, name).exists() else None
    repository, _, revision = str(home).partition("@")
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except (EntryNotFoundError, RepositoryNotFoundError):
        return None


def require(home, name):
    if not (path := find(home, name)):
        raise FileNotFoundError(f"there is no {name} in {home}")
    return path


def settings(home, name):
    path = find(home, name)
    return json.loads(path.read_bytes()) if path else {}


def load_tokenizer(home):
    tokenizer = Tokenizer.from_file(str(require(home, "tokenizer.json")))
    # tokenizers 1.0 added this step, and transformers still holds many users to 0.x.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def chat_settings(home):
    """The chat `template` or None, the `special` tokens that it may name, and the `stops`' ids."""
    config, path = settings(home, "tokenizer_config.json"), find(home, "chat_template.jinja")
    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name in ("bos_token", "eos_token")
        if (token := config.get(name))
    }
    listed = settings(home, "generation_config.json").get("eos_token_id")
    stops = listed if isinstance(listed, list) else [listed]
    stops.append(load_tokenizer(home).token_to_id(special.get("eos_token", "")))
    return {
        "template": path.read_text("utf-8") if path else config.get("chat_template"),
        "special": special,
        "stops": [it for it in stops if it is not None],
    }


def pieces(tokenizer, tokens, before=()):
    """The text of the tokens as they come, without the control codes that a terminal would obey.

    A token's text depends on its neighbours, and one character may take several tokens.
    """
    seen, text = list(before[-4:]), ""
    done = len(tokenizer.decode(seen))
    for token in tokens:
        seen.append(token)
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", tokenizer.decode(seen))
        whole = text.rstrip("\N{REPLACEMENT CHARACTER}")
        yield whole[done:]
        done = max(done, len(whole))
    yield text[done:]
