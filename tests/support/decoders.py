"""Small seeded decoders as real exporters wrote them, and the loop that ONNX Runtime's users write.

See `streams/exported/make.py`.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

_TESTS = Path(__file__).parent.parent
DECODERS = ("llama-optimum", "llama-dynamo", "llama-genai-4bit", "whisper-merged")
_EMPTY = {"llama-genai-4bit": (2, 0, 16), "tiny": (2, 0, 32)}  # after the batch


def decoder(name):
    """The file's bytes. Its activations are left unquantized, so that the comparison is tight."""
    [path] = _TESTS.glob(f"*/exported/{name}.onnx")
    model = onnx.load(path)
    for attribute in (it for node in model.graph.node for it in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return model.SerializeToString()


def steps(names, counts, *, rows=1, left_padding=0, seed=0):
    """The inputs of each step, for that many new tokens. The last row may start with padding."""
    random, end = np.random.default_rng(seed), 0
    encoded = random.standard_normal((rows, 30, 16), np.float32)
    for count in counts:
        end += count
        mask = np.ones((rows, end), np.int64)
        mask[-1, :left_padding] = 0
        inputs = {
            "input_ids": random.integers(0, 32, (rows, count)),
            "attention_mask": mask,
            "position_ids": np.maximum(mask.cumsum(1) - 1, 0)[:, -count:],
            "encoder_hidden_states": encoded,
        }
        yield {name: it for name, it in inputs.items() if name in names}


class Loop:
    """Passes the cache by hand, through ONNX Runtime or through a model's `run`."""

    def __init__(self, name, model=None, source=None):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.add_session_config_entry("session.x64quantprecision", "1")  # or sums may saturate
        self._session = onnxruntime.InferenceSession(source or decoder(name), options)
        self._name, self.model, self.cache = name, model, {}
        self.names = [it.name for it in self._session.get_inputs()]

    def run(self, inputs):
        taken = {it.name: it.type for it in self._session.get_inputs()}
        data_type = np.float16 if "tensor(float16)" in taken.values() else np.float32
        shape = (len(inputs["input_ids"]), *_EMPTY.get(self._name, (2, 0, 8)))
        empty = {name: np.zeros(shape, data_type) for name in taken if name.startswith("past")}
        inputs = inputs | empty | self.cache
        if "use_cache_branch" in taken:
            inputs["use_cache_branch"] = np.array([bool(self.cache)])
        names = [it.name for it in self._session.get_outputs()]
        arrays = self.model.run(inputs).values() if self.model else self._session.run(None, inputs)
        logits, *presents = dict(zip(names, arrays, strict=True)).values()
        self.cache |= {name: it for name, it in zip(empty, presents, strict=True) if it.size}
        return {"logits": logits}


def graphs_of(runner):
    segments = (runner.root, runner.padded_root, *runner._segments.values())
    return [entry.stage.graph for segment in segments for entry in segment.entries]


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, atol=1e-4, strict=True)
