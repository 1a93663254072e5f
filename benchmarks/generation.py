"""Decoders as streams and through `model.run`, beside ONNX Runtime with its cache passed by hand.

    python benchmarks/generation.py [--backend B] [--threads N] [--position 2000] MODEL.onnx ...
    python benchmarks/generation.py --lengths 200 ENCODER.onnx

docs/streams.md says how to make the files. Each engine has one round to warm up. The time to the
first token is that of a model just loaded, with its build. `--lengths` instead times an encoder
over that many random lengths, with its builds, beside the same with an exact graph ready for each.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime

import nnapi
from nnapi._onnx.carry import usual_carry
from nnapi._onnx.generation import PROMPT, TOKENS, timed_steps, token_steps

COLUMNS = ("first token s", "prompt tok/s", "decode tok/s", "far tok/s")


class ByHand:
    """The usual loop, behind a stream's methods."""

    def __init__(self, run, carry, empty):
        self._run, self._carry, self._empty, self._cache = run, carry, empty, empty

    def run(self, inputs):
        outputs = self._run(inputs | self._cache)
        self._cache = {name: outputs[output] for output, name in self._carry.items()}

    def reset(self):
        self._cache = self._empty


def native(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [it.name for it in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def speeds(engine, specs, arguments):
    def timed(prompt, count):
        engine.reset()
        return timed_steps(engine.run, token_steps(specs, prompt), 1 + count)

    first = timed(PROMPT, arguments.tokens)[0]
    rounds = [timed(PROMPT, arguments.tokens) for _ in range(arguments.rounds)]
    prompt, decoding = np.median([(it[0], sum(it[1:])) for it in rounds], axis=0)
    far = np.median(timed(arguments.position, 16)[1:]) if arguments.position else np.nan
    return first, PROMPT / prompt, arguments.tokens / decoding, 1 / far


def compare_decoders(path, context, arguments):
    model = nnapi.load_onnx(path, context)
    stream, carry = model.stream(), usual_carry(model.inputs, model.outputs)
    print(f"{Path(path).parent.name + '/' + Path(path).name:36}", *(f"{it:>14}" for it in COLUMNS))

    def report(name, engine):
        cells = speeds(engine, stream.inputs, arguments)
        print(f"  {name:34}", *(f"{it:14.2f}" for it in cells), flush=True)

    report("nnapi, stream", stream)
    held = stream._inputs_of_step(next(token_steps(stream.inputs, 1)))
    empty = {name: held[name][:, :, :0] for name in carry.values()}
    report("nnapi, model.run", ByHand(model.run, carry, empty))
    report("ONNX Runtime, CPU", ByHand(native(path, arguments.threads), carry, empty))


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--backend", default="wasm")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=TOKENS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--position", type=int, default=0, help="also decode after such a prompt")
    parser.add_argument("--lengths", type=int, default=0)
    arguments = parser.parse_args()
    compare = compare_lengths if arguments.lengths else compare_decoders
    for path in arguments.models:
        with nnapi.create_context(arguments.backend, threads=arguments.threads) as context:
            compare(path, context, arguments)


if __name__ == "__main__":
    main()
