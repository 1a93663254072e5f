"""The webgpu backend beside ONNX Runtime's WebGPU provider and eager PyTorch, on one GPU.

    python benchmarks/gpu.py [--engines nnapi ort-webgpu ...] [--cases resnet50x1 ...] [--json FILE]

It needs nnapi[dawn], onnxruntime-ep-webgpu, and torch with CUDA, torchvision and transformers.
Times are from host array to host array. Every engine runs the same seeded weights in a fresh
process with the drivers' shader caches off, and is checked against ONNX Runtime's CPU provider
first. ONNX Runtime's own tools make the narrow forms of the models; PyTorch runs only float16 ones.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from decoders import DECODERS, decoder
from models import Network, minilm, write_model
from quantized import MAKERS, float16
from rich.console import Console
from rich.table import Table

import nnapi

# Each narrow form's maker, and its tolerance. Quantizing activations magnifies any rounding.
FORMS = {"int8": ("dynamic", 5e-2), "4bit": ("4bit", 1e-4), "float16": ("float16", 1e-2)}
HALF = "half"  # the float16 form, with its input and output in float16 too
CASES = {
    "resnet50x1": ("resnet50", 1),
    "resnet50x32": ("resnet50", 32),
    "mobilenet_v2x1": ("mobilenet_v2", 1),
    "minilmx1": ("minilm", 1),
    "minilmx32": ("minilm", 32),
    **{f"minilm-{form}x{batch}": (f"minilm-{form}", batch) for form in FORMS for batch in (1, 32)},
    "resnet50-float16x32": ("resnet50-float16", 32),
    "resnet50-halfx32": ("resnet50-half", 32),
    "bertx32": ("bert", 32),
    "bert-float16x32": ("bert-float16", 32),
    "llama-prompt": ("llama-float16", 1),
}
MATMULS = (("nnapi", "float32", None), ("nnapi-dawn", "float16", "dawn"))
TORCH_MODELS = ("resnet50", "resnet50-float16", "mobilenet_v2", "minilm", "bert", "bert-float16")
ENCODERS = {"minilm": (6, 384), "bert": (12, 768)}  # layers and width
TOKENS = 128
LLAMA, PROMPT = "llama-3.2-1b", 512
TOLERANCE = 1e-4  # relative L2 error


def float32_file(name, folder):
    """Where `write_form` leaves it, whichever form it was asked for."""
    return Path(folder) / f"{name}-224.onnx"


def write_form(model, folder):
    name, _, form = model.partition("-")
    if name == "llama":
        return decoder(LLAMA, folder, form)
    path = float32_file(name, folder)
    if name != "bert":
        path = write_model(name, folder)
    elif not path.exists():
        onnx.save(minilm(Network(folded=True, size=0), *ENCODERS[name]), path)
    if not form:
        return path
    make = partial(float16, keep_io_types=False) if form == HALF else MAKERS[FORMS[form][0]]
    make(path, path.with_stem(model))
    return path.with_stem(model)


def inputs_for(model, batch):
    random = np.random.default_rng(1)
    if model.startswith("llama"):
        sizes = DECODERS[LLAMA]
        empty = np.zeros((batch, sizes.key_heads, 0, sizes.head_size), np.float16)
        caches = itertools.product(range(sizes.layers), ("key", "value"))
        return {
            "input_ids": random.integers(0, sizes.vocabulary, (batch, PROMPT)),
            "attention_mask": np.ones((batch, PROMPT), np.int64),
            **{f"past_key_values.{layer}.{kind}": empty for layer, kind in caches},
        }
    if not model.startswith(("minilm", "bert")):
        image = random.standard_normal((batch, 3, 224, 224), np.float32)
        return {"image": image.astype(np.float16) if model.endswith(HALF) else image}
    lengths = random.integers(TOKENS // 2, TOKENS, (batch, 1))
    return {
        "input_ids": random.integers(0, 30522, (batch, TOKENS)),
        "attention_mask": (np.arange(TOKENS) < lengths).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, TOKENS)),
    }


# An engine takes a model's name, its file and its inputs, and gives a function that runs it once.


def nnapi_engine(model, path, inputs, variant=None):
    loaded = nnapi.load_onnx(path, nnapi.create_context("webgpu", variant=variant))
    return lambda: next(iter(loaded.run(inputs).values()))


@cache
def ort_webgpu_device():
    import onnxruntime_ep_webgpu as provider

    ort.register_execution_provider_library("webgpu", provider.get_library_path())
    return next(each for each in ort.get_ep_devices() if each.ep_name == provider.get_ep_name())


def ort_engine(model, path, inputs):
    options = ort.SessionOptions()
    options.add_provider_for_devices([ort_webgpu_device()], {})
    session = ort.InferenceSession(path, options)
    return lambda: session.run(None, inputs)[0]


def ort_capture_engine(model, path, inputs):
    """Graph capture needs fixed sizes, and tensors that stay at one place on the device."""
    options = ort.SessionOptions()
    options.enable_mem_pattern = False
    batch = len(next(iter(inputs.values())))
    for name, size in {"batch": batch, "batch_size": batch, "sequence_length": TOKENS}.items():
        options.add_free_dimension_override_by_name(name, size)
    options.add_provider_for_devices([ort_webgpu_device()], {"enableGraphCapture": "1"})
    session = ort.InferenceSession(path, options)
    memory = ort_webgpu_device().memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    on_device = partial(ort.OrtValue.ortvalue_from_shape_and_type, memory_info=memory)
    binding = session.io_binding()
    sources = [ort.OrtValue.ortvalue_from_numpy(array) for array in inputs.values()]
    targets = [on_device(array.shape, array.dtype) for array in inputs.values()]
    for name, target in zip(inputs, targets, strict=True):
        binding.bind_ortvalue_input(name, target)
    (output,) = session.get_outputs()
    result = on_device(output.shape, np.float32)
    binding.bind_ortvalue_output(output.name, result)

    def run():
        array = np.empty(output.shape, np.float32)
        ort.copy_tensors(sources, targets)
        session.run_with_iobinding(binding)
        ort.copy_tensors([result], [ort.OrtValue.ortvalue_from_numpy(array)])
        return array

    return run


def torch_module(model, path):
    """The usual PyTorch module, holding the file's weights. Its batch norms add only the bias."""
    import torch

    arrays = [onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer]
    weights = [torch.tensor(array) for array in arrays if array.dtype == np.float32 and array.ndim]
    if model in ENCODERS:
        from transformers import BertConfig, BertModel

        depth, width = ENCODERS[model]
        config = BertConfig(hidden_size=width, num_hidden_layers=depth, intermediate_size=4 * width)
        module = BertModel(config, add_pooling_layer=False)
        words, kinds, places, *layers = weights
        weights = [words, places, kinds, *(each.t() for each in layers)]
    else:
        import torchvision

        module = torchvision.models.get_model(model)
    norms = [each for each in module.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.running_var -= norm.eps
    scales = {norm.weight for norm in norms}
    parameters = [each for each in module.parameters() if each not in scales]
    for parameter, weight in zip(parameters, weights, strict=True):
        parameter.data.copy_(weight)
    return module.eval()


def torch_engine(model, path, inputs):
    import torch

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    name, _, form = model.partition("-")
    floats = torch.float16 if form else torch.float32
    module = torch_module(name, float32_file(name, path.parent)).to("cuda", floats)

    @torch.inference_mode()
    def run():
        tensors = {key: torch.from_numpy(array).cuda() for key, array in inputs.items()}
        result = module(**tensors)[0] if name in ENCODERS else module(tensors["image"].to(floats))
        return result.float().cpu().numpy()

    return run


ENGINES = {
    "nnapi": nnapi_engine,
    "nnapi-dawn": partial(nnapi_engine, variant="dawn"),
    "ort-webgpu": ort_engine,
    "ort-webgpu-capture": ort_capture_engine,
    "torch": torch_engine,
}


def checked_error(result, expected, tolerance=TOLERANCE):
    expected = expected.astype(np.float32)  # whose norm does not overflow
    error = float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
    if not error <= tolerance:
        raise ValueError(f"the result is off by {error:.1e}")
    return error


def median_ms(run, seconds):
    """Over that long, after a quarter as long to warm up."""
    for duration in (seconds / 4, seconds):
        times, deadline = [], time.perf_counter() + duration
        while (started := time.perf_counter()) < deadline or len(times) < 3:
            run()
            times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times)


def measure(engine, model, batch, path, expected, seconds):
    inputs, form = inputs_for(model, batch), model.partition("-")[2]
    tolerance = FORMS["float16" if form == HALF else form][1] if form else TOLERANCE
    if not engine.startswith("nnapi"):
        tolerance *= 10  # the provider sums in float16; the table gives each engine's error
    try:
        started = time.perf_counter()
        run = ENGINES[engine](model, path, inputs)
        first = run()
        ready = time.perf_counter() - started
        checked_error(first, expected, tolerance)
        ms = median_ms(run, seconds)
        last = run()
        error = checked_error(last, expected, tolerance)
    except Exception as failure:  # one engine's failure is a result, and the others go on
        return {"failure": repr(failure)}
    return {"ms": ms, "ready_s": ready, "error": error, "repeats": np.array_equal(first, last)}


def measure_matmul(size, seconds, data_type, variant, products=10):
    """With all three tensors on the device. A small read marks the end of each batch."""
    context = nnapi.create_context("webgpu", variant=variant)
    arrays = np.random.default_rng(2).standard_normal((2, size, size), np.float32).astype(data_type)
    square = ([size, size], data_type)
    builder = nnapi.MLGraphBuilder(context)
    graph = builder.build({"c": builder.input("a", *square) @ builder.input("b", *square)})
    a, b, c = (context.create_tensor(*square, readable=True, writable=True) for _ in "abc")
    marker = context.create_tensor([1], readable=True)
    context.write_tensor(a, arrays[0])
    context.write_tensor(b, arrays[1])

    def run():
        for _ in range(products):
            context.dispatch(graph, {"a": a, "b": b}, {"c": c})
        context.read_tensor(marker)

    run()
    expected = np.matmul(*arrays.astype(np.float32))
    error = checked_error(context.read_tensor(c), expected, max(TOLERANCE, np.finfo(data_type).eps))
    tflops = products * 2 * size**3 / median_ms(run, seconds) / 1e9
    return {"adapter": context.info["description"], "tflops": tflops, "error": error}


def fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def report(results):
    table = Table("case", "engine", "ms", "x nnapi", "first result, s", "error", "repeats")
    for case, engines in results.items():
        ours = engines.get("nnapi", {}).get("ms")
        for engine, result in engines.items():
            if "failure" in result:
                table.add_row(case, engine, "failed")
                print(f"{case}, {engine}: {result['failure']}")
                continue
            ratio = f"{result['ms'] / ours:.2f}" if ours else ""
            figures = (f"{result['ready_s']:.2f}", f"{result['error']:.1e}", str(result["repeats"]))
            table.add_row(case, engine, f"{result['ms']:.2f}", ratio, *figures)
    Console(width=100).print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--matmul", type=int, default=4096, help="the matrices' side, or 0")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent timing each figure")
    parser.add_argument("--json", type=Path, help="also write the results here")
    arguments = parser.parse_args()
    os.environ.update(__GL_SHADER_DISK_CACHE="0", MESA_SHADER_CACHE_DISABLE="true")

    results = {case: {} for case in arguments.cases}
    with tempfile.TemporaryDirectory() as folder:
        path_of = cache(partial(write_form, folder=folder))
        jobs = {}
        for case in arguments.cases:
            model, batch = CASES[case]
            reference = ort.InferenceSession(path_of(model), providers=["CPUExecutionProvider"])
            expected = reference.run(None, inputs_for(model, batch))[0]
            jobs[case] = (model, batch, path_of(model), expected, arguments.seconds)
        for engine in arguments.engines:
            with fresh_process() as process:
                for case, job in jobs.items():
                    if engine != "torch" or job[0] in TORCH_MODELS:
                        results[case][engine] = process.submit(measure, engine, *job).result()
    report(results)

    for engine, data_type, variant in MATMULS:
        if engine in arguments.engines and arguments.matmul:
            with fresh_process() as process:
                job = (arguments.matmul, arguments.seconds, data_type, variant)
                matmul = results[f"matmul {data_type}"] = process.submit(
                    measure_matmul, *job
                ).result()
            speed = f"{matmul['tflops']:.1f} TFLOP/s on {matmul['adapter']}"
            print(f"{engine}, {data_type} matmul, {arguments.matmul} cubed: {speed}")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
