"""Plans are made with no device, keep to their limits, and hold shaders that Chromium accepts."""

import re
import subprocess
import sys

import numpy as np
import pytest

from nnapi._conform.case import Sketch
from nnapi._conform.generated import own_cases
from nnapi.backends._packing import Packing
from nnapi.backends.webgpu._kernels import tiles
from nnapi.backends.webgpu._kernels.constants import PackedBuffer
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS
from nnapi.backends.webgpu._planner import plan_graph
from support.browser import chromium, in_page, opened, serving  # noqa: F401
from support.oracle_backend import oracle_context
from support.webgpu import build, integers, normal
from support.webgpu_cases import CASES

COMPLAINTS = """
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const complaints = [];
for (const { name, code } of shaders) {
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  complaints.push(...messages.map(({ lineNum, message }) => `${name}, ${lineNum}: ${message}`));
}
return complaints;
"""


def plan_of(function, *arrays, limits=DEFAULT_LIMITS, **options):
    graph, _ = build(oracle_context(), function, *arrays)
    return plan_graph(graph._graph, limits, **options)


@pytest.fixture(scope="module")
def plans():
    """Of each kernel's cases, of each tile, and of the first own case of each operator."""
    roomy = DEFAULT_LIMITS._replace(workgroup_bytes=32768)
    plans = [plan_of(case.function, *case.arrays, limits=roomy) for case in CASES.values()]
    plans.append(plan_of(lambda b, x: -x, normal(3), checked=True))
    with pytest.MonkeyPatch.context() as patch:
        for tile in tiles.CODED_TILES:
            patch.setattr(tiles, "choose_tiling", lambda *_, tile=tile: tiles.Tiling(tile, 64))
            plans.append(plan_of(lambda b, x: b.gelu(x @ x), normal(80, 80)))
    for case in {case.operator: case for case in reversed(own_cases())}.values():
        sketch = Sketch(oracle_context(), all_variable=False)
        plans.append(plan_graph(sketch.build(case.draw(sketch))._graph, DEFAULT_LIMITS))
    return plans


def shaders_of(plans):
    return {shader for plan in plans for shader in plan.shaders}


def test_planning_does_not_import_wgpu():
    program = "import sys, nnapi.backends.webgpu._planner; sys.exit('wgpu' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_tint_accepts_every_shader_with_and_without_its_fallbacks(plans, chromium, tmp_path):  # noqa: F811
    shaders = [
        {"name": shader.name, "code": code}
        for shader in shaders_of(plans)
        for code in {shader.source, "".join([shader.source, *shader.fallbacks.values()])}
    ]
    assert len(shaders) > len(shaders_of(plans))
    with serving(tmp_path) as server, opened(chromium, f"{server.url}/blank.html") as page:
        assert in_page(page, COMPLAINTS, shaders=shaders) == []


def test_a_shader_holds_only_the_functions_that_it_calls(plans):
    for shader in shaders_of(plans):
        for name in set(re.findall(r"fn (\w+)", shader.source)) - {"main"}:
            assert len(re.findall(rf"\b{name}\(", shader.source)) > 1, (shader.name, name)
    (copy,) = plan_of(lambda b, x: b.transpose(x), normal(3, 5)).shaders
    assert len(copy.source) < 3000


def test_no_shader_has_more_than_eight_storage_buffers(plans):
    assert max(len(shader.bindings) for shader in shaders_of(plans)) <= 1 + 8


def test_packings_copy_from_the_programs_own_constants(plans):
    contents = [buffer.contents for plan in plans for buffer in plan.buffers]
    copies = [copy for each in contents if isinstance(each, Packing) for copy in each.copies]
    assert copies
    assert not any(isinstance(copy.source.buffer, PackedBuffer) for copy in copies)


def test_a_table_larger_than_a_buffer_is_cut_into_parts():
    table, limits = normal(300, 12), DEFAULT_LIMITS._replace(buffer_bytes=8192, binding_bytes=4096)
    plan = plan_of(lambda b, i: b.gather(b.constant(table), i), integers(300, 5), limits=limits)
    parts = [each.contents.array() for each in plan.buffers if isinstance(each.contents, Packing)]
    assert max(buffer.nbytes for buffer in plan.buffers) <= limits.buffer_bytes
    assert np.isin(table, np.concatenate(parts)).all()
    assert sum(part.nbytes for part in parts) < 1.1 * table.nbytes


def test_layers_of_one_shape_share_their_parameters():
    def layers(builder, x):
        for seed in range(4):
            x = x @ builder.constant(normal(64, 64) + seed)
        return x

    launches = plan_of(layers, normal(1, 64)).launches
    assert len(launches) == 4
    assert len({launch.ranges[0] for launch in launches}) == 1
