import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

import nnapi
from support.graphs import shared_tensor

SIZE = 96  # enough work for the WASM backend to wake its workers


def serve(context, seed, requests=10):
    random = np.random.default_rng(seed)
    weights = random.standard_normal((SIZE, SIZE), np.float32)
    builder = nnapi.MLGraphBuilder(context)
    product = builder.input("x", [SIZE, SIZE]) @ builder.constant(weights)
    graph = builder.build({"y": builder.relu(product)})
    for _ in range(requests):
        data = random.standard_normal((SIZE, SIZE), np.float32)
        x, y = (shared_tensor(context, data.shape) for _ in range(2))
        context.write_tensor(x, data)
        context.dispatch(graph, {"x": x}, {"y": y})
        for result in (context.compute(graph, {"x": data})["y"], context.read_tensor(y)):
            assert_allclose(result, np.maximum(data @ weights, 0), atol=1e-3)
    gc.collect(0)
    return requests


def test_many_threads_on_one_context(backend_context):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda seed: serve(backend_context, seed), range(8))) == 80


def test_many_contexts_in_one_process(backend):
    with ThreadPoolExecutor(6) as pool:
        served = pool.map(lambda seed: serve(nnapi.create_context(backend), seed), range(6))
        assert sum(served) == 60


def test_destroying_a_busy_context_gives_its_users_a_clear_error(backend):
    context, started = nnapi.create_context(backend), threading.Barrier(5)

    def keep_serving(seed):
        serve(context, seed, requests=1)
        started.wait(60)
        serve(context, seed, requests=10**6)

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(keep_serving, seed) for seed in range(4)]
        started.wait(60)
        context.destroy()
        for future in futures:
            assert "destroyed" in str(future.exception(60))
