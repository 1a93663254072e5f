"""A GPU that its driver reports lost, which wgpu-native answers by aborting."""

import signal
import sys
from pathlib import Path

import pytest

from support.processes import python, script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it replaces Linux's Vulkan loader")

SET_UP = """
import ctypes, gc, sys, threading, numpy, wgpu, nnapi
from concurrent.futures import ThreadPoolExecutor

driver, loader = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
lookup = ctypes.cast(loader.vkGetInstanceProcAddr, ctypes.c_void_p)
ctypes.c_void_p.in_dll(driver, "real_instance_lookup").value = lookup.value
calls_until_loss = ctypes.c_int.in_dll(driver, "calls_until_loss")

def negation(context):
    builder = nnapi.MLGraphBuilder(context)
    return builder.build({"y": -builder.input("x", [1])})

def serve(context, graph):
    assert context.compute(graph, {"x": [1]})["y"] == -1
    x, y = (context.create_tensor([1], readable=True, writable=True) for _ in "xy")
    context.write_tensor(x, numpy.float32([2]))
    context.dispatch(graph, {"x": x}, {"y": y})
    assert context.read_tensor(y) == -2

def serve_until_lost(context, graph):
    try:
        while True:
            serve(context, graph)
    except nnapi.OperationError as error:
        assert "lost" in str(error)
    return context.lost.result(0).message
"""


@pytest.fixture(scope="module")
def run_with_failing_driver(tmp_path_factory):
    driver = tmp_path_factory.mktemp("driver") / "failing_driver.so"
    source = Path(__file__).with_name("failing_driver.c")
    flags = ["-shared", "-nostdlib", "-O1", "-Wl,-soname,libvulkan.so.1"]
    python("-m", "ziglang", "cc", *flags, source, "-o", driver, check=True)
    maps = script("""
        import ctypes
        ctypes.CDLL("libvulkan.so.1")
        print(open("/proc/self/maps").read())
    """)
    loader = next(word for word in maps.split() if "libvulkan.so" in word)

    def run(source):
        done = python("-c", SET_UP + source, driver, loader)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_a_loss_at_any_call_is_an_error_and_a_new_context_works(run_with_failing_driver):
    done = run_with_failing_driver("""
for calls in range(1, 13):
    context = nnapi.create_context("webgpu")
    graph = negation(context)
    serve(context, graph)
    calls_until_loss.value = calls
    print(serve_until_lost(context, graph))
    calls_until_loss.value = -1
""")
    assert done.stdout.count("the GPU device was lost") == 12
    assert "Error in wgpuQueueSubmit" in done.stderr
    assert "Error in wgpuDevicePoll" in done.stderr


def test_every_thread_hears_of_a_loss(run_with_failing_driver):
    done = run_with_failing_driver("""
contexts = [nnapi.create_context("webgpu") for _ in range(4)]
graphs = [negation(context) for context in contexts]
calls_until_loss.value = 500
print(*ThreadPoolExecutor(4).map(serve_until_lost, contexts, graphs))
""")
    assert done.stdout.count("the GPU device was lost") == 4


def test_the_thread_that_met_a_loss_leaks_nothing_afterwards(run_with_failing_driver):
    done = run_with_failing_driver("""
context = nnapi.create_context("webgpu")
graph = negation(context)
calls_until_loss.value = 1
serve_until_lost(context, graph)
calls_until_loss.value = -1

context, counts = nnapi.create_context("webgpu"), []
for _ in range(3):
    serve(context, negation(context))
    gc.collect()
    counts.append(wgpu.diagnostics.wgpu_native_counts.get_dict())
print(counts[1] == counts[2])
""")
    assert done.stdout == "True\n"


def test_a_device_of_the_users_can_be_dropped_after_its_loss(run_with_failing_driver):
    done = run_with_failing_driver("""
context = nnapi.create_context(device=wgpu.gpu.request_adapter_sync().request_device_sync())
graph = negation(context)
calls_until_loss.value = 1
print(serve_until_lost(context, graph))
del context, graph
gc.collect()
""")
    assert "the GPU device was lost" in done.stdout


@pytest.mark.parametrize("is_guarding", [False, True], ids=["after", "during"])
def test_another_threads_abort_still_reaches_its_handler_and_ends_the_process(is_guarding):
    source = f"""
import faulthandler, os, resource, threading
from nnapi.backends.webgpu._abort_guard import AbortedError, call_guarded
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable()
other = threading.Thread(target=os.abort)
try:
    call_guarded(os.abort)
except AbortedError:
    print(call_guarded(abs, -3), flush=True)
call_guarded(lambda: {is_guarding} and (other.start(), other.join()))
os.abort()
"""
    done = python("-c", source)
    assert done.stdout == "3\n"
    assert done.returncode == -signal.SIGABRT
    assert "Fatal Python error: Aborted" in done.stderr
