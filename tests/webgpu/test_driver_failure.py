"""A GPU that its driver reports lost, as it does after a reset."""

import re
import signal
import sys
from pathlib import Path

import pytest

from support.processes import python, script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it replaces Linux's Vulkan loader")

SET_UP = """
import ctypes, gc, resource, sys, numpy, nnapi

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
driver, loader = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
lookup = ctypes.cast(loader.vkGetInstanceProcAddr, ctypes.c_void_p)
ctypes.c_void_p.in_dll(driver, "real_instance_lookup").value = lookup.value
is_lost = ctypes.c_int.in_dll(driver, "is_lost")

def negation(context):
    builder = nnapi.MLGraphBuilder(context)
    return builder.build({"y": -builder.input("x", [1])})

contexts = [nnapi.create_context("webgpu") for _ in range(2)]
graphs = [negation(context) for context in contexts]
for context, graph in 5 * [*zip(contexts, graphs)]:
    context.compute(graph, {"x": [1]})
is_lost.value = True
"""


@pytest.fixture(scope="module")
def run_after_a_loss(tmp_path_factory):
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

    return lambda source: python("-c", SET_UP + source, driver, loader)


def test_a_loss_that_wgpu_reports_reaches_every_context_and_a_new_one_works(run_after_a_loss):
    done = run_after_a_loss("""
for context, use in zip(contexts, [
    lambda: contexts[0].create_tensor([1000]), lambda: contexts[1].compute(graphs[1], {"x": [1]})
]):
    try:
        use()
    except nnapi.OperationError:
        print(context.lost.result(0).message)
del contexts, graphs, context, graph
gc.collect()
is_lost.value = False
context = nnapi.create_context("webgpu")
print(context.compute(negation(context), {"x": [1]})["y"])
""")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("the GPU device was lost") == 2
    assert done.stdout.endswith("[-1.]\n")


def test_a_loss_first_met_in_a_run_ends_the_process_as_the_docs_say(run_after_a_loss):
    done = run_after_a_loss('contexts[0].compute(graphs[0], {"x": [1]})')
    assert done.returncode == -signal.SIGABRT
    assert re.search("Error in wgpu(QueueSubmit|DevicePoll)", done.stderr)
