// The page's side of _backend.py, in a worker: it passes Python's calls on to a runner.

import { failure } from "../runtime/runner.js";
import { openWasm } from "../runtime/wasm.js";
import { openWebGPU } from "../runtime/webgpu.js";
import { openWebNN } from "../runtime/webnn.js";
import { answerCalls } from "./calls.js";

/** @import { Graph, Runner } from "../runtime/runner.js" */

/** @type {Runner<any, any>} */
let runner;
const tensors = new Map();
/** @type {Map<number, Graph<unknown>>} */
const graphs = new Map();

/** @param {string} path */
async function fetchBytes(path) {
  const response = await fetch(new URL(path, import.meta.url), { cache: "no-store" });
  if (!response.ok) throw failure("OperationError", `${path}: status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** @param {{variant: string, threads?: number, powerPreference: any, polyfill?: string}} asked */
async function openRunner({ variant, threads, powerPreference, polyfill }) {
  if (variant === "wasm") {
    return openWasm({ threads, binary: (name) => fetchBytes(`../binaries/${name}.wasm`) });
  }
  const options = powerPreference === "default" ? {} : { powerPreference };
  if (variant === "webgpu") return openWebGPU(options);
  if (polyfill) {
    delete Object.getPrototypeOf(navigator).ml; // or the polyfill would leave it in place
    await import(polyfill);
  }
  return openWebNN(options);
}

/** The user agent names several browsers, of which the true one comes first in this list. */
function browserName() {
  const names = ["Firefox", "Edg", "HeadlessChrome", "Chrome", "Version"];
  const found = names.map((name) => navigator.userAgent.match(`${name}/\\d+`)).find(Boolean);
  return found?.[0].replace("Version", "Safari").replace("/", " ") ?? navigator.userAgent;
}

/** @param {number} id */
const graph = (id) => /** @type {Graph<unknown>} */ (graphs.get(id));
/** @param {number} id */
const tensor = (id) => tensors.get(id);

const python = answerCalls({
  async open(asked) {
    runner = await openRunner(asked);
    runner.lost.then(python.leave);
    postMessage(`nnapi is using this tab (${runner.info.description}). Keep it open.`);
    return { body: { ...runner.info, browser: browserName() } };
  },
  async allocate({ id, bytes, dataType, shape }) {
    tensors.set(id, await runner.allocate(bytes, { dataType, shape }));
  },
  write: (id, [data]) => runner.write(tensor(id), data),
  read: async (id) => ({ buffers: [await runner.read(tensor(id))] }),
  async releaseTensor(id) {
    runner.release(tensor(id));
    tensors.delete(id);
  },
  async build({ id, plan }) {
    graphs.set(id, await runner.build(plan, (constant) => fetchBytes(`../constants/${constant}`)));
  },
  compute: async (id, inputs) => ({ buffers: await graph(id).compute(inputs) }),
  run: ({ id, inputs, outputs }) => graph(id).run(inputs.map(tensor), outputs.map(tensor)),
  profile: async (id, inputs) => ({ body: await graph(id).profile(inputs) }),
  async releaseGraph(id) {
    graphs.get(id)?.release();
    graphs.delete(id);
  },
});

python.closed.then(() => {
  runner?.close();
  postMessage("nnapi has finished with this tab. You can close it.");
});
