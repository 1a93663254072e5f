"""The three verdicts, and what each blames."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import nnapi
from nnapi._api.backend_choice import context_for
from nnapi._cli import main
from support.oracle_backend import oracle_context
from support.planted import Plant, bias, planted


def saved(path, text, opset=17, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(it, k) for k, it in constants.items())
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, path)
    return path


def a_little(shape):
    """Two units in the last place, which any rounding may be off by."""
    return "mul", np.array(1 + 2**-23)


def test_a_float16_overflow_that_onnx_runtime_escapes_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nnapi._cli.diff.isolated_context", context_for)
    text = """norm (float16[4, 64] x) => (float16[4, 64] y) {
        square = Mul(x, x)
        total = ReduceSum(square)
        root = Sqrt(total)
        y = Div(x, root)
    }"""
    path, x = saved(tmp_path / "a.onnx", text), np.ones((4, 64), "float16")
    x[0, 0] = 400
    report = nnapi.diff(path, {"x": x}, ["wasm"])
    assert (report.ok, report.verdict, report.faults) == (False, "differ", [])
    assert (report.cause.kind, report.cause.node.label) == ("overflow", "square")
    assert report.backends["wasm"].ok and not report.onnx_file.ok
    assert "because square (mul) overflows" in str(report).splitlines()[0]
    assert report.to_dict()["cause"]["node"]["label"] == "square"

    np.save(tmp_path / "x.npy", x)
    words = ["diff", str(path), "--backend=wasm", f"--input={tmp_path / 'x.npy'}"]
    assert main([*words, "--max-output-error=1.5"]) == 0
    assert "But square (mul) makes a NaN or an infinity" in capsys.readouterr().out


def flipped_quantizer(builder, x):
    scale, zero = builder.constant([[0.5, 8, 1]], "float32"), builder.constant([[0] * 3], "int8")
    levels = builder.quantize_linear(x, scale, zero, label="cause")
    masked = builder.dequantize_linear(levels, scale, zero) + builder.constant(
        [0, 0, -3e38], "float32"
    )
    return builder.softmax(masked, 1, label="innocent")


AMPLIFIERS = {
    "quantizer": flipped_quantizer,
    "comparison": lambda b, x: b.cast(
        b.greater(x, b.constant(0.25, "float32"), label="cause"), "float32"
    ),
    "cancellation": lambda b, x: b.neg(
        b.sub(x, b.constant(0.25 - 2**-26, "float32"), label="cause")
    ),
    "division": lambda b, x: b.tanh(
        b.div(
            b.constant(1e-8, "float32"),
            x - b.constant([0.25 - 2**-26, 1, 1], "float32"),
            label="cause",
        )
    ),
}


@pytest.mark.parametrize("kind", AMPLIFIERS)
def test_rounding_that_is_magnified_is_no_fault_and_has_a_cause(build, kind):
    def model(builder, x):
        return AMPLIFIERS[kind](builder, builder.mul(x, x, label="rounds"))

    x = np.full((1, 3), 0.5, "float32")
    report = nnapi.diff(build(model, x=x), {"x": x}, [planted(Plant("rounds", a_little))])
    assert (report.verdict, report.faults) == ("differ", []), str(report)
    assert (report.cause.kind, report.cause.node.label) == (kind, "cause")
    assert "innocent" not in str(report)


@pytest.mark.parametrize("ruin", ["nan", "zeros"])
def test_the_overflow_that_reaches_the_output_is_named_and_not_the_mask(build, ruin):
    def model(builder, x, keep):
        weights = builder.softmax(x + builder.log(keep, label="mask"), 0)
        huge = builder.exp(weights * builder.constant(400, "float32"), label="overflow")
        return huge - huge if ruin == "nan" else keep / huge

    inputs = {"x": np.ones(4, "float32"), "keep": np.array([1, 1, 1, 0], "float32")}
    report = nnapi.diff(build(model, **inputs), inputs, ["wasm"])
    assert report.first_non_finite.label == "overflow"
    assert "reaches the output" in str(report) and "mask" not in str(report)


def test_a_long_sum_that_the_reference_does_badly_is_the_fault_of_the_reference(build):
    def total(builder, x):
        return builder.reduce_sum(x, label="total")

    def running(result):
        return np.cumsum(x)[-1].reshape(result.shape)

    x = np.full(1_000_000, 0.1, "float32")
    report = nnapi.diff(build(total, x=x), {"x": x}, ["wasm"], reference=oracle_context(running))
    [finding] = report.findings
    assert (finding.backend, finding.kind, finding.ops) == ("oracle", "reference", ("reduce_sum",))
    assert finding.worst.difference.expected == pytest.approx(100_000)
    assert report.backends["wasm"].ok and report.backends["wasm"].nodes[0].ok
    assert "The reference is the one that is off: trust wasm" in str(report)


def test_a_more_accurate_transform_before_a_division_is_no_fault_of_import(tmp_path):
    text = """phase (float[1, 400, 1] x) => (float[1, 77, 11, 1] y) {
        spectrum = STFT(x, step, window)
        real, imaginary = Split<axis = 3>(spectrum)
        ratio = Div(imaginary, real)
        y = Atan(ratio)
    }"""
    window = np.hanning(21)[:20].astype("float32")
    path = saved(tmp_path / "a.onnx", text, step=np.array(5), window=window)
    x = np.sin(np.arange(400) * np.pi / 5, dtype="float32").reshape(1, 400, 1)
    report = nnapi.diff(path, {"x": x}, ["wasm"])
    assert (report.verdict, report.faults) == ("differ", []), str(report)
    assert (report.onnx_file.cause.kind, report.onnx_file.cause.node.label) == ("division", "ratio")
    assert "rounding is magnified at ratio" in str(report)


def test_one_faulty_kernel_is_one_finding(build):
    def chain(builder, x):
        for number in range(13):
            x = builder.layer_normalization(builder.tanh(x), label=f"norm{number}")
        return x

    backend = planted(*(Plant(f"norm{number}", bias) for number in range(13)))
    report = nnapi.diff(build(chain, x=np.zeros((2, 32), "float32")), backends=[backend])
    [finding] = report.findings
    assert (finding.ops, len(finding.faults), len(report.faults)) == (
        ("layer_normalization",),
        13,
        13,
    )
    lines = str(report).splitlines()
    assert lines[0] == "A node is at fault. On planted, layer_normalization is wrong, at 13 nodes."
    assert len(lines) < 14


def test_of_several_sets_of_inputs_the_worst_is_reported(build):
    x = np.zeros(3, "float32")
    graph = build(lambda builder, x: builder.neg(x, label="minus"), x=x)
    report = nnapi.diff(graph, [{"x": x}, {"x": x + 1}, {"x": x}], [planted(Plant("minus", bias))])
    assert (report.samples, report.sample) == ({"0": "agree", "1": "fault", "2": "agree"}, "1")
    assert report.first_divergence.label == "minus"


def test_what_would_overflow_or_vanish_in_float16(build):
    def model(builder, x):
        square = builder.mul(x, x, label="square")
        padded = builder.add(square, builder.constant(1e-12, "float32"), label="padded")
        return builder.tanh(builder.div(x, padded, label="quotient"))

    x = np.array([0, 1, 2, 300], "float32")
    report = nnapi.diff(build(model, x=x), {"x": x}, [], float16=True)
    assert {(it.label, it.kind, it.tensor, it.share) for it in report.float16} == {
        ("square", "overflow", "result", 0.25),
        ("padded", "overflow", "result", 0.25),
        ("padded", "vanish", "b", 1),
        ("quotient", "vanish", "b", 0.25),
    }
    assert nnapi.diff(build(model, x=x), {"x": x}, ["wasm"]).float16 is None
