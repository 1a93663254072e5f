"""The part of a `Driver` that is the same for every implementation of `webgpu.h`.

A Python layer costs more for each dispatch than a small kernel takes to run, and wgpu-py's is slow
to start (see `_c_structs.py`). So these calls go straight to C, through the library that it loaded.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import wgpu

from nnapi._graph.data_types import Array
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.webgpu._c_mapper import CMapper
from nnapi.backends.webgpu._c_structs import Handle, Structs
from nnapi.backends.webgpu._driver import Copy, Launch, Mapper, Pipeline, Recording, Region

if TYPE_CHECKING:
    from nnapi.backends.webgpu._shaders import Shader

_BUFFER_TYPES = {"uniform": "Uniform", "read": "ReadOnlyStorage", "read_write": "Storage"}


class CDriver:
    ffi: ClassVar[Any]
    lib: ClassVar[Any]  # ignores errors, which suits calls that report them when an encoder ends
    checked_lib: ClassVar[Any]  # raises them, as `error`
    error: ClassVar[type[Exception]]

    def __init__(self, gpu: wgpu.GPUDevice) -> None:
        self.gpu = gpu
        self.lock = threading.RLock()

    def check_not_lost(self) -> None:
        raise NotImplementedError

    def shader_module(self, source: str, checked: bool) -> wgpu.GPUShaderModule:
        return self.gpu.create_shader_module(code=source)

    @property
    def is_lost(self) -> bool:
        try:
            self.check_not_lost()
        except (self.error, BackendLostError):
            return True
        return False

    def keep_until_exit(self) -> None:
        """Never free the device. That waits for its work, and aborts if its driver has failed."""
        self.lib.wgpuDeviceAddRef(self.gpu._internal)
        self.lib.wgpuQueueAddRef(self.gpu.queue._internal)

    def compile(self, shader: "Shader", checked: bool) -> Pipeline:
        entries = [self._layout_entry(number, access) for number, access, _ in shader.bindings]
        layout = self._create("BindGroupLayout", entryCount=len(entries), entries=entries)
        layouts = self._create("PipelineLayout", bindGroupLayoutCount=1, bindGroupLayouts=[layout])
        module = self.shader_module(shader.source, checked)
        stage = {"module": module._internal, "entryPoint": "main"}
        compiled = self._create("ComputePipeline", label=shader.name, layout=layouts, compute=stage)
        return Pipeline(compiled, layout)

    def bind_group(
        self, pipeline: Pipeline, resources: Mapping[int, Region | wgpu.GPUTextureView]
    ) -> Handle:
        entries = [
            {"binding": number, "buffer": it.buffer._internal, "offset": it.offset, "size": it.size}
            if isinstance(it, Region)
            else {"binding": number, "textureView": it._internal}
            for number, it in resources.items()
        ]
        layout = pipeline.layout
        return self._create("BindGroup", layout=layout, entryCount=len(entries), entries=entries)

    def write(self, buffer: wgpu.GPUBuffer, offset: int, data: Array) -> None:
        queue, source = self.gpu.queue._internal, self.ffi.from_buffer(data)
        self.checked_lib.wgpuQueueWriteBuffer(queue, buffer._internal, offset, source, len(source))

    def record(
        self, before: Sequence[Copy], launches: Sequence[Launch], after: Sequence[Copy]
    ) -> Recording:
        recording = self._new_recording()
        self._encode_copies(recording.encoder, before)
        if launches:
            self._encode_launches(recording.encoder, launches, self.ffi.NULL)
        self._encode_copies(recording.encoder, after)
        return recording

    def record_timed(self, launches: Sequence[Launch], ticks: wgpu.GPUBuffer) -> Recording:
        lib, count = self.lib, 2 * len(launches)
        recording, structs = self._new_recording(), Structs(self.ffi)
        queries = self._create("QuerySet", type=lib.WGPUQueryType_Timestamp, count=count)
        for index, launch in enumerate(launches):
            writes = {
                "querySet": queries,
                "beginningOfPassWriteIndex": 2 * index,
                "endOfPassWriteIndex": 2 * index + 1,
            }
            descriptor = structs.argument(
                lib.wgpuCommandEncoderBeginComputePass, 1, {"timestampWrites": writes}
            )
            self._encode_launches(recording.encoder, [launch], descriptor)
        self.checked_lib.wgpuCommandEncoderResolveQuerySet(
            recording.encoder, queries, 0, count, ticks._internal, 0
        )
        return recording

    def adopt(self, encoder: wgpu.GPUCommandEncoder) -> Recording:
        self.lib.wgpuCommandEncoderAddRef(encoder._internal)
        return _Recording(self, encoder._internal)

    def submit(self, recordings: Sequence[Recording]) -> None:
        commands = [recording.finish() for recording in recordings]
        self.check_not_lost()
        self.checked_lib.wgpuQueueSubmit(self.gpu.queue._internal, len(commands), commands)

    def mapper(self, buffer: wgpu.GPUBuffer) -> Mapper:
        return CMapper(self, buffer)

    def owns(self, texture: wgpu.GPUTexture) -> bool:
        return texture._device is self.gpu

    def _create(self, kind: str, **descriptor: object) -> Handle:
        name, structs = f"wgpuDeviceCreate{kind}", Structs(self.ffi)
        argument = structs.argument(getattr(self.lib, name), 1, descriptor)
        made = getattr(self.checked_lib, name)(self.gpu._internal, argument)
        return self.ffi.gc(made, getattr(self.lib, f"wgpu{kind}Release"))

    def _layout_entry(self, number: int, access: str) -> dict[str, object]:
        lib, entry = self.lib, {"binding": number, "visibility": wgpu.ShaderStage.COMPUTE}
        if access:
            kind = getattr(lib, f"WGPUBufferBindingType_{_BUFFER_TYPES[access]}")
            return entry | {"buffer": {"type": kind}}
        texture = {
            "sampleType": lib.WGPUTextureSampleType_UnfilterableFloat,
            "viewDimension": lib.WGPUTextureViewDimension_2D,
        }
        return entry | {"texture": texture}

    def _new_recording(self) -> "_Recording":
        encoder = self.checked_lib.wgpuDeviceCreateCommandEncoder(self.gpu._internal, self.ffi.NULL)
        return _Recording(self, encoder)

    def _encode_copies(self, encoder: Any, copies: Iterable[Copy]) -> None:
        for source, source_offset, target, target_offset, size in copies:
            self.lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, source._internal, source_offset, target._internal, target_offset, size
            )

    def _encode_launches(self, encoder: Any, launches: Iterable[Launch], descriptor: Any) -> None:
        lib, null = self.lib, self.ffi.NULL
        compute = self.ffi.gc(
            lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor),
            lib.wgpuComputePassEncoderRelease,
        )
        current = None
        for pipeline, bind_group, (x, y), _ in launches:
            if pipeline is not current:
                lib.wgpuComputePassEncoderSetPipeline(compute, pipeline)
                current = pipeline
            lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group, 0, null)
            lib.wgpuComputePassEncoderDispatchWorkgroups(compute, x, y, 1)
        self.checked_lib.wgpuComputePassEncoderEnd(compute)


class _Recording:
    """wgpu-native 29 frees an encoder at any time, but a command buffer only once submitted."""

    def __init__(self, driver: CDriver, encoder: Any) -> None:
        self._driver = driver
        self.encoder = driver.ffi.gc(encoder, driver.lib.wgpuCommandEncoderRelease)
        self._commands: object = None

    def finish(self) -> object:
        if self._commands is None:
            driver = self._driver
            commands = driver.checked_lib.wgpuCommandEncoderFinish(self.encoder, driver.ffi.NULL)
            self._commands = driver.ffi.gc(commands, driver.lib.wgpuCommandBufferRelease)
        return self._commands
