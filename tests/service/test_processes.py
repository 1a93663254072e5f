import signal
import subprocess
import sys
import threading

import pytest

from support.processes import python, script

SET_UP = """
import sys, nnapi
context = nnapi.create_context(sys.argv[1])
builder = nnapi.MLGraphBuilder(context)
graph = builder.build({"y": -builder.input("x", [1])})
"""


def test_importing_loads_no_backend_and_no_heavy_library():
    heavy = {"onnx", "onnxruntime", "wgpu", "wasmtime", "PIL", "rich", "huggingface_hub"}
    heavy |= {"asyncio", "importlib.metadata"}
    assert heavy.isdisjoint(script("import sys, nnapi; print(*sys.modules)").split())


def test_the_interpreter_exits_quietly_while_daemon_threads_are_at_work(backend):
    source = """
import numpy, threading
def serve(started):
    context = nnapi.create_context(sys.argv[1])
    while True:
        builder = nnapi.MLGraphBuilder(context)
        x = builder.input("x", [256, 256])
        context.compute(builder.build({"y": x @ x @ x}), {"x": numpy.eye(256, dtype="float32")})
        started.release()
started = threading.Semaphore(0)
for _ in range(3):
    threading.Thread(target=serve, args=[started], daemon=True).start()
print(all(started.acquire() for _ in range(12)))
"""
    assert script(SET_UP + source, backend) == "True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs glibc")
def test_c_exit_handlers_run_though_work_is_still_under_way(backend):
    source = """
import ctypes, sys, nnapi
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p
libc.__cxa_atexit(libc.puts, ctypes.c_void_p(libc.strdup(b"torn down")), None)
context = nnapi.create_context(sys.argv[1])
builder = nnapi.MLGraphBuilder(context)
x = builder.input("x", [512, 512])
graph = builder.build({"y": builder.softmax(x @ x, 1)})
x, y = (context.create_tensor(x.shape) for _ in "xy")
context.dispatch(graph, {"x": x}, {"y": y})
"""
    assert script(source, backend) == "torn down\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_no_opengl_is_loaded_and_the_environment_is_left_alone():
    """With Mesa's OpenGL loaded, `import triton` crashes, and so do parts of PyTorch."""
    source = """
import os, re, sys, nnapi
os.environ.pop("XDG_RUNTIME_DIR", None)  # as in a container
sys.addaudithook(lambda event, details: event.endswith(("putenv", "unsetenv")) and print(details))
nnapi.create_context()
nnapi.create_context("webgpu").create_tensor([1])
print(re.findall(r"lib(?:E?GL|OpenGL|gallium)\\S*|\\w+_dri.so", open("/proc/self/maps").read()))
"""
    assert script(source) == "[]\n"


def test_a_program_that_has_used_wgpu_first_keeps_its_instance():
    source = """
import sys, wgpu
device = wgpu.gpu.request_adapter_sync().request_device_sync()
import nnapi
for options in ({"backend": "webgpu"}, {"device": device}):
    context = nnapi.create_context(**options)
    print(context.read_tensor(context.create_tensor([1], readable=True)))
"""
    assert python("-c", source).stdout == "[0.]\n[0.]\n"


def test_work_goes_on_after_the_main_thread_has_ended(backend):
    source = """
import atexit, io, sys, threading, numpy, PIL.Image, nnapi
def serve(size):
    context = nnapi.create_context(sys.argv[1])
    builder = nnapi.MLGraphBuilder(context)
    graph = builder.build({"y": -builder.input("x", [size])})
    PIL.Image.new("L", (1, 1), 7).save(file := io.BytesIO(), "png")
    (image,) = nnapi.image.decode_batch([file.getvalue()])
    print(context.compute(graph, {"x": numpy.full(size, image.max(), "float32")})["y"][-1])
threading.Thread(target=lambda: (threading.main_thread().join(), serve(2**21))).start()
atexit.register(serve, 1)
"""
    assert script(source, backend) == "-7.0\n-7.0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_gets_an_error_or_exits_in_the_usual_way_and_the_parent_goes_on(backend):
    uses_the_context = """
import atexit, ctypes, gc, os, signal, warnings
warnings.simplefilter("ignore", DeprecationWarning)
if os.fork() == 0:
    signal.alarm(60)
    try:
        context.compute(graph, {"x": [1]})
    except nnapi.InvalidStateError as error:
        print(error, flush=True)
    context.destroy()
    del builder, graph, context
    gc.collect()
    os._exit(0)
print(os.wait()[1], context.compute(graph, {"x": [1]})["y"], flush=True)
"""
    exits = """
if os.fork() == 0:
    signal.alarm(60)
    atexit.register(print, "from Python")
    ctypes.CDLL(None).puts(b"from C")
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    # Elsewhere a child has to call os._exit, and ONNX Runtime's own exit handler hangs in one.
    may_exit = sys.platform == "linux" and backend != "onnxruntime"
    child, parent, *rest = script(
        SET_UP + uses_the_context + exits * may_exit, backend
    ).splitlines()
    assert "inherited across a fork" in child
    assert parent == "0 [-1.]"
    assert sorted(rest) == ["3", "from C", "from Python"] * may_exit


def test_a_spawned_child_makes_its_own_context_and_both_exit_with_everything_alive(backend):
    source = f"""
import asyncio, multiprocessing
child = {SET_UP + 'print(context.compute(graph, {"x": [3]})["y"])'!r}
process = multiprocessing.get_context("spawn").Process(target=exec, args=(child, {{}}))
process.start()
process.join()
tensor = context.create_tensor([1])
print(asyncio.run(context.compute_async(graph, {{"x": [2]}}))["y"])
"""
    assert script(SET_UP + source, backend) == "[-3.]\n[-2.]\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
@pytest.mark.parametrize("ways", [["compute", "dispatch"], ["compute_async"]], ids=" then ".join)
def test_ctrl_c_stops_a_run_that_would_take_minutes(backend, ways):
    source = """
import asyncio, sys, threading, numpy, nnapi
context = nnapi.create_context(sys.argv[1])
builder = nnapi.MLGraphBuilder(context)
side = 512 if context.backend == "webgpu" and not context.accelerated else 3072
x = y = builder.input("x", [side, side])
for _ in range(1000):
    y = y @ x
graph = builder.build({"y": y})
a, b = (context.create_tensor([side, side], readable=True) for _ in "ab")
for way in sys.argv[2:]:
    threading.Timer(1, print, ["running"], {"flush": True}).start()
    try:
        if way == "compute":
            context.compute(graph, {"x": numpy.eye(side, dtype="float32")})
        elif way == "compute_async":
            asyncio.run(context.compute_async(graph, {"x": numpy.eye(side, dtype="float32")}))
        else:
            context.dispatch(graph, {"x": a}, {"y": b})
            context.read_tensor(b)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""
    command = [sys.executable, "-c", source, backend, *ways]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(20, process.kill)
        try:
            for _ in ways:
                assert process.stdout.readline() == "running\n"
                (deadline := threading.Timer(20, process.kill)).start()
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "interrupted\n"
                deadline.cancel()
            assert process.wait(20) == 0
        finally:
            deadline.cancel()
            process.kill()
