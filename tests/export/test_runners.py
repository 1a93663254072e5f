"""The parts of the JavaScript runners, in Node.js."""

import math
import shutil

import numpy as np
import pytest

import nnapi
from nnapi._compiler.expression import Expression, apply, cast, clamp, literal, load, narrow, select
from nnapi._compiler.recipe import computed
from nnapi._compiler.view import View
from nnapi._export.folder import FolderDraft
from nnapi._export.weights import Weights
from nnapi._graph.data_types import DATA_TYPES
from nnapi._util.text import strict_json
from nnapi.backends._packing import Copy, Packing
from nnapi.backends.browser._wire import RUNTIME, describe_packing
from support.browser import in_node
from support.exports import tokens
from support.onnx_models import assert_same, integers, normal


@pytest.fixture
def runtime(exported, tmp_path):
    """The separate modules, which an export joins, beside that export's data."""
    site = shutil.copytree(exported, tmp_path / "site")
    return shutil.copytree(RUNTIME, site / "modules")


def random_packing(random):
    """Two copies of a permuted, sliced, reversed or broadcast view, with or without gaps."""
    data_type = str(random.choice(DATA_TYPES))
    shape = random.choice([1, 2, 3, 4, 8, 300], random.integers(1, 4), p=[0.19] * 5 + [0.05])
    shape = shape.tolist() if math.prod(shape) < 3000 else [300]
    source = View.holding(random.integers(1, 100, shape).astype(data_type))
    for axis, size in enumerate(shape):
        start, count, step = [(0, size, 1), (size - 1, size, -1), (size // 2, (size + 1) // 2, 1)][
            random.choice(3, p=[0.6, 0.2, 0.2])
        ]
        source = source.slice(axis, start, count, step)
    source = source.broadcast((int(random.integers(1, 3)), *source.shape))
    padded = [size + int(random.random() < 0.2) for size in source.shape]
    order = random.permutation(source.rank) if random.random() < 0.5 else range(source.rank)
    target = View.in_order(data_type, padded, list(order))
    scale = 0.1 if data_type == "float32" else 1
    copies = (Copy(source, target.strides), Copy(source, target.strides, target.size, scale))
    return Packing(data_type, (2, target.size), copies)


def test_javascript_packs_as_numpy_does(runtime):
    random = np.random.default_rng(0)
    packings = [random_packing(random) for _ in range(200)]
    packings.append(Packing.of(View.holding(normal(5, 3, 8)).permute((1, 0, 2))))
    constants = []

    def identify(buffer):
        constants.append(buffer.constant.read().reshape(-1).view(np.uint8))
        return len(constants) - 1

    body = """
        const { pack } = await import("./packing.js");
        return Promise.all(packings.map(async (packing) => {
            const data = new Uint8Array(packing.bytes).fill(255);
            await pack(packing, async (id) => constants[id].data, () => data);
            return { data, shape: [data.length], dataType: "uint8" };
        }));"""
    described = [describe_packing(packing, identify) for packing in packings]
    results = in_node(runtime, body, packings=described, constants=constants)
    for packing, result in zip(packings, results, strict=True):
        np.testing.assert_array_equal(result.view(packing.data_type), packing.array().ravel())


def test_javascript_follows_recipes_as_numpy_does(tmp_path, runtime):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    half = load(View.holding(halves[~np.isnan(halves)]))
    (size,) = half.value.shape
    wide = load(View.holding(normal(size) * 100))
    signed, unsigned, large = (
        load(View.holding(integers(-(2**31), 2**31, size, dtype=it)))
        for it in ("int8", "uint8", "int32")
    )
    ties = half * (1 + 2**-11)
    quantized = Expression("quantize", "int32", (half, literal(2, "float32"), signed), "int8")
    recipes = [
        computed(half),
        computed(ties, "float16"),
        computed(narrow(ties, "float16")),
        computed(apply("sqrt", wide * wide + 1e-3) / wide - apply("neg", wide)),
        computed(select(apply("lt", wide, half), wide, -np.inf)),
        computed(cast(large * large + signed, "float32")),
        computed(cast(unsigned, "int32") - 128, "int8"),
        computed(narrow(clamp(large, -1000, 2**30), "int8"), "int32"),
        computed(quantized, "int8"),
    ]
    weights = Weights()
    ids = [weights.identify(view.buffer) for view in recipes]
    for it in (half, wide, signed, unsigned, large):  # so that no result is worth storing
        weights.identify(it.value.buffer)
    blocks, sources = weights.write(FolderDraft(tmp_path))
    assert all("code" in sources[number] for number in ids)
    body = """
        const { constantReader } = await import("./constants.js");
        const { download } = await import("./download.js");
        for (const piece of blocks.flatMap((it) => it.pieces)) piece.url = `${root}/${piece.name}`;
        const constant = constantReader(JSON.parse(sources), blocks.map((it) => download(it)));
        const results = await Promise.all(ids.map(constant));
        return results.map((data) => ({ data, shape: [data.length], dataType: "uint8" }));"""
    values = {"root": tmp_path.as_uri(), "blocks": blocks, "sources": strict_json(sources)}
    for view, result in zip(recipes, in_node(runtime, body, ids=ids, **values), strict=True):
        np.testing.assert_array_equal(result, view.array().view(np.uint8))


def test_the_heap_reuses_what_is_freed_and_says_when_it_is_full(runtime):
    body = """
        const { Heap } = await import("./wasm-memory.js");
        const heap = new Heap(new WebAssembly.Memory({ initial: 1, maximum: 4 }), 100);
        const blocks = [1, 64, 65, 1, 1].map((bytes) => heap.allocate(bytes));
        for (const index of [1, 3, 2]) heap.free(blocks[index]);
        blocks.push(heap.allocate(256), heap.allocate(100_000));
        const error = await rejection((async () => heap.allocate(200_000))());
        return [blocks.map(({ address }) => address), error];"""
    addresses, error = in_node(runtime, body)
    assert addresses == [128, 192, 256, 384, 448, 192, 512]
    assert error == "OperationError: out of WASM memory: it cannot grow to 300,608 bytes"


OPEN = """
    const { readFileSync, readdirSync } = await import("node:fs");
    const { inflateSync } = await import("node:zlib");
    const { openWasm } = await import("./wasm.js");
    const { constantReader } = await import("./constants.js");
    const read = (stem) => new Uint8Array(readFileSync(`../data/${
        readdirSync("../data").find((name) => name.replace(/-\\w+\\.\\w+$/, "") === stem)}`));
    const { plans, constants } = JSON.parse(inflateSync(read("wasm-plans")));
    const constant = constantReader(constants, [read("weights")]);
    const open = (variant, threads) => openWasm({ binary: read, variant, threads });
    const ids = new Uint8Array(inputs.ids.data.buffer);
    const states = ({ buffer }) =>
        ({ states: { data: new Float32Array(buffer), shape: [1, 4, 72], dataType: "float32" } });
"""


def test_every_binary_runs_the_same_plan_on_arrays_and_on_tensors(runtime):
    body = f"""{OPEN}
        const results = [];
        for (const variant of ["scalar", "simd", "simd-threads"]) {{
            const runner = await open(variant, 2);
            const graph = await runner.build(plans[0].plan, constant);
            const [input, output] = [await runner.allocate(32), await runner.allocate(1152)];
            await runner.write(input, ids);
            await graph.run([input], [output]);
            results.push(...[await runner.read(output), ...await graph.compute([ids])].map(states));
            runner.close();
        }}
        return results;"""
    first, *others = in_node(runtime, body, inputs=tokens(4))
    assert np.abs(first["states"]).max() > 0.5
    for other in others:
        assert_same(other, first)


def test_graphs_share_weights_until_the_last_is_released(runtime):
    body = f"""{OPEN}
        const runner = await open("simd");
        const counts = [];
        const {{ plan }} = plans[0];
        const build = () => {{
            const index = counts.push(0) - 1;
            return runner.build(plan, (id) => (counts[index]++, constant(id)));
        }};
        const graphs = [await build(), await build()];
        for (const graph of graphs) graph.release();
        const failed = await rejection(runner.build(plan, () => Promise.reject(Error("no"))));
        await build();
        return [counts, failed];"""
    assert in_node(runtime, body, inputs=tokens(4)) == [[2, 0, 2], "Error: no"]


def test_a_kernel_that_traps_loses_the_runner(runtime):
    body = f"""{OPEN}
        const runner = await open("simd-threads", 2);
        const graph = await runner.build(plans[0].plan, constant);
        const outside = {{ address: 2 ** 31, bytes: 1152 }};
        const errors = [await rejection(graph.run([outside], [outside]))];
        errors.push(await rejection(graph.compute([ids])), `LostError: ${{await runner.lost}}`);
        runner.close();
        return errors;"""
    errors = in_node(runtime, body, inputs=tokens(4))
    assert errors == ["LostError: a WASM kernel failed: memory access out of bounds"] * 3


def test_the_best_binary_that_the_features_allow_is_chosen(runtime):
    body = """
        const { chooseVariant } = await import("./wasm-detection.js");
        const lacking = [[], ["threads"], ["relaxed_simd"], ["shared_memory"], ["simd"]];
        const reasons = (names) => Object.fromEntries(names.map((name) => [name, `no ${name}`]));
        return [
            ...lacking.map((names) => chooseVariant(reasons(names)).variant),
            await rejection((async () => chooseVariant(reasons(["simd"]), "simd"))()),
        ];"""
    assert in_node(runtime, body) == [
        *("relaxed-simd-threads", "relaxed-simd-threads", "simd-threads", "simd", "scalar"),
        'NotSupportedError: the WASM binary "simd" cannot run here, as no simd',
    ]


@pytest.mark.parametrize("side", [8, 24])  # tiles of two, and of four
def test_winograds_filters_are_transformed_after_the_download(wasm, tmp_path, side):
    builder, x = nnapi.MLGraphBuilder(wasm), normal(1, 32, side, side)
    weights = builder.constant(normal(40, 32, 3, 3))
    graph = builder.build(
        {"y": builder.conv2d(builder.input("x", x.shape), weights, padding=[1] * 4)}
    )
    nnapi.export(graph, tmp_path)
    body = """
        const model = await (await import("./model.js")).load();
        const [{ y }, steps] = [await model.run({ x }), await model.profile({ x })];
        model.destroy();
        return [y, steps.map(({ kernel }) => kernel).join()];"""
    y, kernels = in_node(tmp_path, body, x=x)
    assert "winograd" in kernels
    np.testing.assert_allclose(y, wasm.compute(graph, {"x": x})["y"], atol=1e-3)
