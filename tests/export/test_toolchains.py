"""An export inside a user's project, with Vite and TypeScript."""

import json
import re
import subprocess

from support.browser import in_page, npm_program, opened, serving
from support.exports import encoder, tokens
from support.onnx_models import assert_same, reference

MAIN = 'import { load } from "./encoder/model.js"; globalThis.load = load;'
TYPED = """import { load, type Outputs } from "./encoder/model.js";
const model = await load({ backend: "wasm", onProgress: ({ loaded, total }) => loaded / total });
const ids = { data: BigInt64Array.of(1n), shape: [1, 1] };
const outputs: Outputs = await model.run({ ids });
const data: Float32Array = outputs.states.data;
await model.run({ ids: { data, shape: [1, 1] } }); // wrong
await model.run({}); // wrong
outputs.logits; // wrong
await load({ backend: "cuda" }); // wrong
"""


def test_it_runs_when_built_by_vite(copied, chromium):
    project = copied.parent
    (project / "index.html").write_text(f'<script type="module">{MAIN}</script>')
    built = subprocess.run(
        [npm_program("vite"), "build", "--logLevel=warn", "--base=./"],
        cwd=project,
        capture_output=True,
        text=True,
    )
    assert (built.returncode, built.stdout + built.stderr) == (0, "")
    with serving(project) as server, opened(chromium, f"{server.url}/dist/") as page:
        for backend in ("wasm", "webgpu"):
            body = "return (await load({ backend, threads: 2 })).run({ ids })"
            outputs = in_page(page, body, backend=backend, **tokens(4))
            assert_same(outputs, reference(encoder(), tokens(4)))
    assert all(path.startswith("/dist/assets/") for path in server.fetched)


def test_the_declarations_know_the_names_and_types(copied):
    project = copied.parent
    (project / "main.mts").write_text(TYPED)
    options = {"strict": True, "noEmit": True, "module": "nodenext", "lib": ["es2022"], "types": []}
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    checked = subprocess.run([npm_program("tsc")], cwd=project, capture_output=True, text=True)
    wrong = [f"main.mts({n}" for n, it in enumerate(TYPED.splitlines(), 1) if "// wrong" in it]
    assert re.findall(r"^\S+\(\d+", checked.stdout, re.M) == wrong
