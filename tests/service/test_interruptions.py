"""Ctrl-C wherever Python can raise it: on entering a function, or after a native one."""

import itertools
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import nnapi
from support.graphs import affine, shared_tensor

PACKAGE = str(Path(nnapi.__file__).parent)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def is_interrupted(work, point):
    """Run it with Ctrl-C at that point of ours, and say whether it got so far."""
    points = itertools.count()

    def interrupt(frame, event, argument):
        is_ours = frame.f_code.co_filename.startswith(PACKAGE)
        is_entering_with = getattr(argument, "__name__", "") == "__enter__"  # Python's to guard
        is_point = event in ("call", "c_return") and not is_entering_with
        if is_ours and is_point and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(points) > point


def on_another_thread(work):
    """Where a lock that was left held would hang it."""
    results = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    thread.join(60)
    return results


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in finalizers
def test_a_context_gives_right_answers_after_any_interruption(backend):
    context = nnapi.create_context(backend, threads=2)
    graph = affine(context)

    def serve():
        with shared_tensor(context) as x, shared_tensor(context) as y:
            context.write_tensor(x, context.compute(graph, {"x": X})["y"])
            context.dispatch(graph, {"x": x}, {"y": y})
            return context.read_tensor(y).tolist()

    point = 0
    while is_interrupted(serve, point):
        assert on_another_thread(serve) == [(4 * X + 3).tolist()], point
        point += 1
    assert point > 100
