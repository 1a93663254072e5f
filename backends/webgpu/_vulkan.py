"""Starts Linux's Vulkan drivers while Python imports wgpu. Each takes a third of a second."""

import ctypes
import os
import sys
from concurrent.futures import Future
from contextlib import suppress
from ctypes import byref
from functools import cache

from nnapi._util.threads import in_background

_INSTANCE_CREATE_INFO = 1


class _InstanceInfo(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("unused", ctypes.c_void_p * 7))


@cache
def drivers_started() -> Future[None]:
    return in_background(_start_drivers)


def _start_drivers() -> None:
    if sys.platform != "linux":
        return
    _silence_wayland()
    with suppress(OSError):  # wgpu then finds no adapter, which is reported
        look_up = ctypes.CDLL("libvulkan.so.1").vkGetInstanceProcAddr
        look_up.restype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
        info = _InstanceInfo(_INSTANCE_CREATE_INFO)
        instance, count = ctypes.c_void_p(), ctypes.c_uint32()
        # The instance is kept, since the loader unloads the drivers with the last one.
        if not look_up(None, b"vkCreateInstance")(byref(info), None, byref(instance)):
            look_up(instance, b"vkEnumeratePhysicalDevices")(instance, byref(count), None)


def _silence_wayland() -> None:
    """Mesa 22 looks for a display, and libwayland prints an error where there cannot be one."""
    if "XDG_RUNTIME_DIR" not in os.environ:
        with suppress(OSError):
            does_nothing = ctypes.CDLL(None).strlen  # with the message's format
            ctypes.CDLL("libwayland-client.so.0").wl_log_set_handler_client(does_nothing)
