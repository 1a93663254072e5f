"""Small models to export, and the JavaScript that runs an export."""

import numpy as np

from support.onnx_models import integers, normal, parse

HOSTILE = "</script></title><img src=x onerror=alert(1)>\"'`${1}\\\u2028 */ {{7*7}} 名"

LOAD = "const { load } = await import('./model.js');"
RUN = f"""{LOAD}
    const model = await load(options);
    const outputs = [];
    for (const each of inputs) outputs.push(await model.run(each));
    return {{ backend: model.backend, info: model.info, outputs }};"""


def encoder(vocabulary=50, width=72):
    """From token ids to states. It has no product, whose shader is slow to compile in software."""
    return parse(
        """encoder (int64[batch, length] ids) => (float[batch, length, ?] states) {
            embedded = Gather(table, ids)
            mixed = Mul(embedded, weights)
            states = Tanh(mixed)
        }""",
        table=normal(vocabulary, width),
        weights=normal(width),
    )


def small_dims(model, capacity, new):
    """For the stream of one of support.decoders."""
    encoded = {"encoder_sequence_length": 30} if "encoder_hidden_states" in model.inputs else {}
    return {"capacity": capacity, model.inputs["input_ids"].shape[1]: new, **encoded}


def tokens(length):
    return {"ids": integers(0, 50, 1, length)}


def contents(folder):
    """Every file and subfolder, hidden ones too."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def weight_files(folder):
    return sorted(folder.glob("data/weights-*"))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-4])


def make_stale(path):
    """As after more training: the same size, with other values."""
    path.write_bytes(np.frombuffer(path.read_bytes(), np.uint8)[::-1].tobytes())
