"""What `load`, `run` and `destroy` take and refuse, in Node.js."""

import numpy as np
import pytest

import nnapi
from support.browser import in_node
from support.exports import LOAD, RUN, encoder, tokens
from support.onnx_models import assert_same, normal, parse, reference


def rejections(folder, setup, calls, **values):
    """The error of each JavaScript expression."""
    listed = ", ".join(f"await rejection({call})" for call in calls)
    errors = in_node(folder, f"{LOAD} {setup}; return [{listed}]", **values)
    return dict(zip(calls, errors, strict=True))


def test_wrong_inputs_are_named_and_leave_the_model_working(exported):
    expected = {
        "undefined": 'expected an object of inputs by name, got Undefined; the model takes "ids"',
        "[ids]": 'expected an object of inputs by name, got Array; the model takes "ids"',
        "{}": 'missing input "ids"; the model takes "ids"',
        "{ ids, mask: ids }": 'unknown input "mask"; the model takes "ids"',
        "{ ids: data }": 'input "ids": expected { data, shape }, got BigInt64Array',
        "{ ids: { data: new Int32Array(4), shape } }": (
            'input "ids": int64 data must be in a BigInt64Array, got Int32Array'
        ),
        "{ ids: { data } }": 'input "ids": its shape must be an array of whole numbers',
        "{ ids: { data, shape: [1, 16] } }": (
            'input "ids": the shape [1, 16] needs data of length 16, got 4'
        ),
    }
    calls = {f"model.run({inputs})": f"TypeError: {error}" for inputs, error in expected.items()}
    calls["model.run({ ids })"] = "no error"
    setup = "const model = await load(), { data, shape } = ids"
    assert rejections(exported, setup, calls, **tokens(4)) == calls


def test_wrong_options_are_named(exported):
    calls = {
        "load({ backend: 'cuda' })": 'TypeError: backend is "cuda"; choose from auto, webgpu, wasm',
        "load({ threads: 0 })": "TypeError: threads must be a whole number from 1 up, got 0",
        "load({ thread: 2 })": (
            'TypeError: unknown option "thread"; there are backend, threads and onProgress'
        ),
        "load('wasm')": 'TypeError: expected options such as { backend: "wasm" }, got a string',
        "load({ backend: 'webgpu' })": "NotSupportedError: this engine has no WebGPU",
    }
    assert rejections(exported, "", calls) == calls


def test_an_index_out_of_range_is_refused_as_in_python(wasm, tmp_path):
    model = parse(
        """m (int64[2] ids, int64[2] positions) => (float[2] x, float[2] y) {
            x = Gather(table, ids)
            doubled = Add(positions, positions)
            y = Gather(table, doubled)
        }""",
        table=normal(10),
    )
    nnapi.export(model, tmp_path)
    pairs = [([9, -10], [4, -5]), ([10, 0], [0, 0]), ([0, -11], [0, 0]), ([0, 0], [0, 5])]
    inputs = [{"ids": np.array(ids), "positions": np.array(at)} for ids, at in pairs]

    def in_python(given):
        try:
            nnapi.load_onnx(model, wasm).run(given)
        except TypeError as error:
            return f"TypeError: {error}"
        return "no error"

    calls = [f"model.run(inputs[{i}])" for i in range(len(inputs))]
    errors = list(rejections(tmp_path, "const model = await load()", calls, inputs=inputs).values())
    assert errors == list(map(in_python, inputs))
    assert ["out of range" in error for error in errors] == [False, True, True, True]


def test_destroy_rejects_runs_under_way_and_later_ones(exported):
    setup = "const model = await load(), running = model.run({ ids }); model.destroy()"
    calls = ["running", "(model.destroy(), model.run({ ids }))", "model.profile({ ids })"]
    errors = rejections(exported, setup, calls, **tokens(4))
    assert set(errors.values()) == {"InvalidStateError: the model was destroyed"}


def test_runs_may_overlap_and_reuse_their_arrays(exported):
    body = f"""{LOAD}
        const model = await load({{ threads: 3 }});
        const data = new BigInt64Array(10).subarray(3, 7);
        return Promise.all([1n, 2n, 3n].map((id) =>
            model.run({{ ids: {{ data: data.fill(id), shape: [1, 4] }} }})));"""
    for token, outputs in enumerate(in_node(exported, body), 1):
        assert_same(outputs, reference(encoder(), {"ids": np.full((1, 4), token)}))


def test_a_profile_names_each_step(wasm, tmp_path):
    builder = nnapi.MLGraphBuilder(wasm)
    y = builder.matmul(builder.input("x", [3, 5]), builder.constant(normal(5, 7)), label="dense")
    nnapi.export(builder.build({"y": y}), tmp_path)
    (step,) = in_node(tmp_path, f"{LOAD} return (await load()).profile({{ x }})", x=normal(3, 5))
    assert (step["nodes"], step["flops"]) == ("dense", 2 * 3 * 5 * 7)
    assert step["seconds"] > 0


def test_the_types_that_only_onnx_has(tmp_path):
    model = parse(
        """m (bool[3] b, int16[3] i, uint16[3] u, double[3] d)
            => (bool[3] not_b, int16[3] same_i, uint16[3] same_u, double[3] minus_d) {
            not_b = Not(b)
            same_i = Identity(i)
            same_u = Identity(u)
            minus_d = Neg(d)
        }"""
    )
    with pytest.warns(UserWarning, match="computed in float32"):
        nnapi.export(model, tmp_path)
    inputs = {
        "b": np.array([True, False, True]),
        "i": np.array([-32768, 1, 32767], np.int16),
        "u": np.array([0, 1, 65535], np.uint16),
        "d": np.array([0.5, -3, 1e10]),
    }
    (outputs,) = in_node(tmp_path, RUN, options={}, inputs=[inputs])["outputs"]
    assert_same(outputs, reference(model, inputs))
    setup = "const model = await load(); inputs.b.data[0] = 2"
    (error,) = rejections(tmp_path, setup, ["model.run(inputs)"], inputs=inputs).values()
    assert error == 'TypeError: input "b": bool data must be zeros and ones'


def test_four_bit_tensors_are_packed(wasm, tmp_path):
    builder = nnapi.MLGraphBuilder(wasm)
    one = builder.constant(np.ones(1, np.float32))
    zero = builder.constant(np.zeros(1, np.uint8), data_type="uint4")
    wide = builder.dequantize_linear(builder.input("x", [3], "uint4"), one, zero)
    nnapi.export(builder.build({"y": builder.quantize_linear(wide + one, one, zero)}), tmp_path)
    body = f"""{LOAD}
        const x = {{ data: Uint8Array.of(0x21, 3), shape: [3] }};
        const {{ y }} = await (await load()).run({{ x }});
        return [[...y.data], y.shape, y.dataType];"""
    assert in_node(tmp_path, body) == [[0x32, 4], [3], "uint4"]
