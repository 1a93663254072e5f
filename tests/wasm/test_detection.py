"""Choosing a binary, on real engines with features switched off."""

import json
import os
import threading

import pytest
import wasmtime

import nnapi
from nnapi.backends import BackendOptions
from nnapi.backends.wasm._backend import WasmBackend
from nnapi.backends.wasm._engine import compile_cached, default_engine, engine_config
from support.graphs import affine
from support.wasm import worker_threads


@pytest.fixture
def context_without(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # native code for these engines is no use

    def make(*switches, **options):
        config = engine_config()
        for switch in switches:
            setattr(config, switch, False)
        return nnapi.MLContext(
            "wasm", WasmBackend(BackendOptions(**options), wasmtime.Engine(config))
        )

    return make


def assert_works(context):
    assert context.compute(affine(context, (2,)), {"x": [1.0, 2.0]})["y"].tolist() == [3, 5]


def test_the_best_binary_is_chosen():
    with nnapi.create_context("wasm", threads=2) as context:
        info = json.loads(json.dumps(context.info))
    assert info["description"] == "relaxed-simd-threads on 2 threads"
    assert info["features"] == {"simd": True, "relaxed_simd": True, "threads": True}
    assert info["reasons"] == {}


@pytest.mark.parametrize(
    ("switches", "variant", "missing"),
    [
        (["wasm_relaxed_simd"], "simd-threads", ["relaxed_simd"]),
        (["wasm_threads"], "simd", ["threads"]),
        (["shared_memory"], "simd", ["threads"]),
        (["wasm_relaxed_simd", "wasm_simd"], "scalar", ["simd", "relaxed_simd"]),
    ],
)
def test_a_lesser_engine_gets_a_lesser_binary(context_without, switches, variant, missing):
    with context_without(*switches) as context:
        info = context.info
        assert info["variant"] == variant
        assert [feature for feature, works in info["features"].items() if not works] == missing
        reason = info["reasons"][missing[0]]
        assert "support" in reason or "enabled" in reason
        assert reason in info["reasons"]["relaxed-simd-threads"]
        assert_works(context)


def test_a_forced_binary_that_cannot_run_is_an_error(context_without):
    with pytest.raises(nnapi.NotSupportedError, match=r"'simd-threads' cannot run.*needs threads"):
        context_without("wasm_threads", variant="simd-threads")


def test_threads_that_the_system_refuses():
    usual = threading.stack_size(1 << 60)
    try:
        context = nnapi.create_context("wasm")
    finally:
        threading.stack_size(usual)
    with context:
        assert (context.info["variant"], context.info["threads"]) == ("simd", 1)
        assert "can't start new thread" in context.info["reasons"]["threads"]
        assert_works(context)


def test_a_pool_that_only_half_starts_is_stopped(monkeypatch):
    before, start = worker_threads(), threading.Thread.start

    def start_two(thread):
        if thread.name == "nnapi-wasm-3":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_two)
    with nnapi.create_context("wasm", threads=8) as context:
        assert context.info["variant"] == "simd"
        assert context.info["reasons"]["simd-threads"] == "it did not start: can't start new thread"
        assert worker_threads() <= before


def test_the_argument_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("NNAPI_WASM_VARIANT", "scalar")
    assert nnapi.create_context("wasm").info["variant"] == "scalar"
    assert nnapi.create_context("wasm", variant="simd").info["variant"] == "simd"


def test_an_unknown_variant_names_its_source(monkeypatch):
    monkeypatch.setenv("NNAPI_WASM_VARIANT", "avx")
    with pytest.raises(TypeError, match=r"NNAPI_WASM_VARIANT is 'avx'; choose from .*scalar"):
        nnapi.create_context("wasm")
    with pytest.raises(TypeError, match="variant is 'neon'"):
        nnapi.create_context("wasm", variant="neon")


def test_default_threads_follow_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert nnapi.create_context("wasm").info["threads"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_default_threads_are_capped_and_follow_a_quota(monkeypatch, tmp_path, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("nnapi._util.cpus._CGROUP", tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    with nnapi.create_context("wasm") as context:
        assert context.info["threads"] == threads


def answer(cache_file, number=42):
    binary = wasmtime.wat2wasm(f'(module (func (export "f") (result i32) i32.const {number}))')
    store = wasmtime.Store(default_engine())
    module = compile_cached(default_engine(), bytes(binary), cache_file)
    return wasmtime.Instance(store, module, []).exports(store)["f"](store)


def test_native_code_is_reused_for_the_same_binary_only(tmp_path):
    cache_file = tmp_path / "new" / "code"
    assert answer(cache_file) == 42
    written = cache_file.stat().st_ino
    assert answer(cache_file) == 42
    assert cache_file.stat().st_ino == written
    assert answer(cache_file, 7) == 7


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda whole: whole[:-100],
        lambda whole: whole[:32] + whole[32:].replace(b"\x2a", b"\x2b"),
    ],
    ids=["empty", "truncated", "altered"],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    cache_file = tmp_path / "code"
    answer(cache_file)
    whole = cache_file.read_bytes()
    cache_file.write_bytes(damage(whole))
    assert answer(cache_file) == 42
    assert cache_file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert answer(tmp_path / "file" / "code") == 42
