"""Decoders as streams and through `model.run`, beside ONNX Runtime.

    python benchmarks/generation.py [--backend B] [--threads N] [--position 2000] MODEL ...
    python benchmarks/generation.py --lengths 200 ENCODER.onnx

A model is a file (docs/streams.md says how to make them) or a name from `decoders.py`. On webgpu
the peer is ONNX Runtime's WebGPU provider, from onnxruntime-ep-webgpu, with its cache bound on the
device; elsewhere it is the CPU provider. Each engine's logits are checked against the CPU
provider's before it is timed. The cold time to the first token includes loading and building.

`--lengths` instead times an encoder over that many random lengths, with its builds, beside the
same with an exact graph ready for each.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from decoders import DECODERS, decoder

import nnapi
from nnapi._onnx.carry import first_shape, usual_carry
from nnapi._onnx.generation import PROMPT, TOKENS, timed_steps

COLUMNS = ("error", "cold first s", "first ms", "prompt tok/s", "decode tok/s", "far tok/s")
CHECKED_TOKENS = 4
WARM_UP_SECONDS = 1  # a GPU slows its clock while a build leaves it idle
FAR_TOKENS = 32
FAR_WARM_UP = 160  # tokens
FAR_PIECE = 250  # a long prompt goes in pieces, since the logits of all its tokens come back


class Interface:
    """What a decoder takes and gives."""

    def __init__(self, path, context):
        model = nnapi.load_onnx(path, context)
        self.carry = usual_carry(model.inputs, model.outputs)
        self.specs = model.stream().inputs
        self.empty = {}
        for name in self.carry.values():
            *outer, width = first_shape(name, model.inputs, {"input_ids": (1, 1)})
            if not width:  # genai's builder leaves the size of a head open, and notes it here
                settings = json.loads(Path(path).with_name("genai_config.json").read_text())
                width = settings["model"]["decoder"]["head_size"]
            self.empty[name] = np.zeros((*outer, width), model.inputs[name].data_type)

    def steps(self, counts):
        random, start = np.random.default_rng(0), 0
        for end in np.cumsum(counts):
            arrays = {
                "input_ids": random.integers(0, 32, end - start),
                "attention_mask": np.ones(end),
                "position_ids": np.arange(start, end),
            }
            yield {name: arrays[name][None].astype(it.data_type) for name, it in self.specs.items()}
            start = end


class ByHand:
    """The usual loop, behind a stream's methods."""

    def __init__(self, run, interface):
        self._run, self._interface, self._cache = run, interface, interface.empty

    def run(self, inputs):
        outputs = self._run(inputs | self._cache)
        self._cache = {name: outputs[output] for output, name in self._interface.carry.items()}
        return outputs

    def reset(self):
        self._cache = self._interface.empty


class BoundOnDevice:
    """ONNX Runtime's WebGPU provider. GroupQueryAttention appends in place, as genai has it do."""

    def __init__(self, path, interface, device, capacity):
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.add_provider_for_devices([device], {})
        self._session = ort.InferenceSession(path, options)
        self._memory = device.memory_info(ort.OrtDeviceMemoryType.DEFAULT)
        self._binding, self._interface = self._session.io_binding(), interface
        self._capacity = capacity
        self.reset()

    def run(self, inputs):
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        if not self._capacity:
            self._bind(self._cache, self._new_cache(inputs["attention_mask"].shape[1]))
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        return {"logits": self._binding.get_outputs()[-1].numpy()}

    def reset(self):
        cache = self._new_cache(self._capacity)
        self._bind(cache, cache)

    def _new_cache(self, length):
        return {
            name: ort.OrtValue.ortvalue_from_shape_and_type(
                (*it.shape[:2], length, it.shape[3]), it.dtype, memory_info=self._memory
            )
            for name, it in self._interface.empty.items()
        }

    def _bind(self, past, present):
        self._cache = present
        for output, name in self._interface.carry.items():
            self._binding.bind_ortvalue_input(name, past[name])
            self._binding.bind_ortvalue_output(output, present[name])


def native(path, threads):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [it.name for it in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def engines_for(path, context, interface, arguments):
    """A function that makes each."""

    def bound():
        from gpu import ort_webgpu_device

        device = ort_webgpu_device()
        nodes = onnx.load(path, load_external_data=False).graph.node
        appends = any(node.op_type == "GroupQueryAttention" for node in nodes)
        longest = max(
            PROMPT + arguments.tokens, max(arguments.position, FAR_WARM_UP + 1) + FAR_TOKENS
        )
        return lambda: BoundOnDevice(path, interface, device, longest if appends else 0)

    engines = {
        "stream": lambda: nnapi.load_onnx(path, context).stream(),
        "model.run": lambda: ByHand(nnapi.load_onnx(path, context).run, interface),
        "peer": lambda: ByHand(native(path, arguments.threads), interface),
    }
    if context.backend == "webgpu" and "peer" in arguments.engines:
        engines["peer"] = bound()
    return {name: engines[name] for name in arguments.engines}


def logits_of(engine, interface, counts):
    engine.reset()
    logits = [engine.run(inputs)["logits"] for inputs in interface.steps(counts)]
    return np.concatenate(logits, axis=1, dtype=np.float32)


def measure(make, interface, expected, arguments):
    def timed(prompts, tokens):
        engine.reset()
        counts = [*prompts, *[1] * tokens]
        return timed_steps(engine.run, interface.steps(counts), len(counts))

    started = time.perf_counter()
    engine = make()
    timed([PROMPT], 0)
    cold = time.perf_counter() - started
    logits = logits_of(engine, interface, [PROMPT, *[1] * CHECKED_TOKENS])
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    if not error <= arguments.tolerance:
        raise ValueError(f"the logits are off by {error:.1e} of the largest")
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        timed([PROMPT], arguments.tokens)
    rounds = [timed([PROMPT], arguments.tokens) for _ in range(arguments.rounds)]
    prompt, decoding = np.median([(it[0], sum(it[1:])) for it in rounds], axis=0)
    far = np.nan
    if arguments.position:
        prompted = max(arguments.position - FAR_WARM_UP, 1)
        pieces = np.diff([*range(0, prompted, FAR_PIECE), prompted])
        far = np.median(timed(pieces, FAR_WARM_UP + FAR_TOKENS)[-FAR_TOKENS:])
    return error, cold, 1e3 * prompt, PROMPT / prompt, arguments.tokens / decoding, 1 / far


def compare_decoders(path, context, arguments):
    interface = Interface(path, context)
    reference = ByHand(native(path, 0), interface)
    expected = logits_of(reference, interface, [PROMPT, *[1] * CHECKED_TOKENS])
    del reference
    print(f"{Path(path).parent.name}/{Path(path).name}")
    print(" " * 12, *(f"{it:>13}" for it in COLUMNS))
    for name, make in engines_for(path, context, interface, arguments).items():
        error, *cells = measure(make, interface, expected, arguments)
        print(f"  {name:10} {error:13.1e}", *(f"{it:13.2f}" for it in cells), flush=True)


def compare_lengths(path, context, arguments):
    def seconds(model, length):
        inputs = {name: np.ones((1, length), it.data_type) for name, it in model.inputs.items()}
        start = time.perf_counter()
        model.run(inputs)
        return time.perf_counter() - start

    lengths = np.random.default_rng(0).integers(1, 257, arguments.lengths).tolist()
    padding, exact = nnapi.load_onnx(path, context), nnapi.load_onnx(path, context)
    ours = ready = 0
    for length in lengths:
        ours += seconds(padding, length)
        exact.graph(dict.fromkeys(exact.inputs, (1, length)))
        ready += seconds(exact, length)
    building = padding._runner.build_seconds
    print(f"{ours:.2f} s, {building:.2f} building; {ready:.2f} built before: {ours / ready:.2f}x")


def main():
    engines = ["stream", "model.run", "peer"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--backend", default="wasm")
    parser.add_argument("--variant")
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=TOKENS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--position", type=int, default=0, help="also decode this far into a text")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-3,
        help="as a share of the largest logit; float16 or quantized activations need more",
    )
    parser.add_argument("--lengths", type=int, default=0)
    arguments = parser.parse_args()
    compare = compare_lengths if arguments.lengths else compare_decoders
    options = {"threads": arguments.threads, "variant": arguments.variant}
    for model in arguments.models:
        with (
            tempfile.TemporaryDirectory() as folder,
            nnapi.create_context(arguments.backend, **options) as context,
        ):
            compare(decoder(model, folder) if model in DECODERS else model, context, arguments)


if __name__ == "__main__":
    main()
