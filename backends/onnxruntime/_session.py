"""Everything that is asked of ONNX Runtime itself."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import onnxruntime  # type: ignore[import-untyped]
from onnxruntime import GraphOptimizationLevel

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._util.threads import ThreadPool
from nnapi.backends._daemons import left_before_exit

_ONLY_FATAL_LOGS = 4
_QUICK_SECONDS = 0.05
_CONFIGURATION = {
    "session.force_spinning_stop": "1",  # threads spin between nodes, but not between runs
    "session.intra_op.spin_duration_us": "1000",  # nor for long before the first run
    "session.use_external_initializer_file_buffers_directly": "1",
    "session.disable_quant_qdq": "1",  # these two would move and merge the points of rounding
    "session.disable_double_qdq_remover": "1",
}
_UNSOUND_OPTIMIZERS = (
    "CommonSubexpressionElimination",  # its hashes collide down a chain of f(x, x): quadratic time
    "DivMulFusion",  # (1 / x) * y to y / x, for integers too
    "MatmulTransposeFusion",  # crashes the process on some permutations after a cast
    "Pad_Fusion",  # zeros before a max pool to padding, which the pool ignores
)
# These ONNX Runtime optimizers give a session its own copy of the weights, rearranged or rescaled.
_COPYING_OPTIMIZERS = (
    *("NchwcTransformer", "ConvAddFusion", "ConvBNFusion", "ConvMulFusion"),
    "MatMul_BatchNormalization_Fusion",
)
_MOST_REPEATED_BYTES = 32 << 20


class Binding(NamedTuple):
    name: str
    element_type: int
    shape: Shape
    memory: Array


@dataclass(frozen=True)
class Settings:
    threads: int | None
    optimize: bool
    repeated_bytes: int = 0  # of weights that other sessions hold, if those are most of its own
    runs_once: bool = False
    profile_prefix: str | None = None


@contextmanager
def _as_operation_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base but Exception
        raise OperationError(f"ONNX Runtime failed: {error}") from None


def _session_options(settings: Settings) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.intra_op_num_threads = settings.threads or 0
    if not settings.optimize:
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    if settings.profile_prefix:
        options.enable_profiling = True
        options.profile_file_prefix = settings.profile_prefix
    if settings.repeated_bytes or settings.runs_once:
        # ONNX Runtime keeps prepacked weights and its memory arena for the life of each session.
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_cpu_mem_arena = False
    for key, entry in _CONFIGURATION.items():
        options.add_session_config_entry(key, entry)
    return options


class Session:
    def __init__(self, model: bytes, weights: Mapping[str, Array], settings: Settings) -> None:
        """`weights` holds the model's external data, by location."""
        self._weights = weights  # the session reads them in place for as long as it lives
        self._is_quick = False
        with left_before_exit(), _as_operation_error():
            options = _session_options(settings)
            options.add_external_initializers_from_files_in_memory(
                list(weights), list(weights.values()), [it.nbytes for it in weights.values()]
            )
            copying = _COPYING_OPTIMIZERS * (settings.repeated_bytes > _MOST_REPEATED_BYTES)
            self._session = onnxruntime.InferenceSession(
                model,
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers=_UNSOUND_OPTIMIZERS + copying,
                enable_fallback=False,
            )

    def run(self, inputs: Sequence[Binding], outputs: Sequence[Binding]) -> None:
        """Write the results into the memory of `outputs`."""
        options = onnxruntime.RunOptions()
        options.log_severity_level = _ONLY_FATAL_LOGS

        def terminate() -> None:
            options.terminate = True

        start = perf_counter()
        if self._is_quick or threading.current_thread() is not threading.main_thread():
            with left_before_exit(terminate):
                self._run(inputs, outputs, options)
        else:
            # Python cannot handle Ctrl-C during a call into ONNX Runtime, so a slow run goes to a
            # thread, and the main thread waits for it.
            with ThreadPool(1, "nnapi-onnxruntime") as worker:
                try:
                    worker.submit(self._run, inputs, outputs, options).result()
                finally:
                    terminate()
        self._is_quick = perf_counter() - start < _QUICK_SECONDS

    def results(self) -> list[Array]:
        """The outputs of a model that has no inputs."""
        with left_before_exit(), _as_operation_error():
            return list(self._session.run(None, {}))

    def end_profiling(self) -> str:
        """The path of the trace."""
        return str(self._session.end_profiling())

    def _run(
        self,
        inputs: Sequence[Binding],
        outputs: Sequence[Binding],
        options: onnxruntime.RunOptions,
    ) -> None:
        with _as_operation_error():
            binding = self._session.io_binding()
            for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
                for name, element_type, shape, memory in tensors:
                    bind(name, "cpu", 0, element_type, shape, memory.ctypes.data)
            self._session.run_with_iobinding(binding, options)
