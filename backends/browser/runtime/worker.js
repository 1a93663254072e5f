// The thread that loads an exported model and runs it, for model.js.

import { download } from "./download.js";
import { connectToParent } from "./platform.js";
import { failure, messageOf } from "./runner.js";
import { openWasm } from "./wasm.js";
import { openWebGPU } from "./webgpu.js";
import { constantReader, downloadWeights } from "./weights.js";

/** @import { Manifest } from "./manifest.js" */
/** @import { Bytes, Graph, Runner } from "./runner.js" */

/** @typedef {{backend: string, threads?: number}} Choices */
/** @typedef {[kernel: string, nodes: string, flops: number]} StepName */

/** @type {Record<string, (manifest: Manifest, choices: Choices) => Promise<Runner<any, any>>>} */
const OPENERS = {
  async webgpu(_, { backend }) {
    const runner = await openWebGPU();
    if (backend !== "auto" || !runner.info.isSoftware) return runner;
    runner.close();
    throw failure("NotSupportedError", `its adapter, ${runner.info.adapter}, is software`);
  },
  wasm: ({ binaries }, { threads }) =>
    openWasm({ binary: (variant) => download(binaries[variant]), threads }),
};

/** @type {{graph: Graph<unknown>, steps: StepName[]}[]} */
let sizes = [];

/** @type {Record<string, (...values: any[]) => Promise<{result: unknown, transfer?: ArrayBuffer[]}>>} */
const METHODS = {
  /** @param {Manifest} manifest @param {Choices} choices */
  async load(manifest, choices) {
    const blocks = downloadWeights(manifest.weights, (progress) => post({ progress }));
    const [result] = await Promise.all([startBest(manifest, choices, blocks), ...blocks]);
    return { result };
  },

  /** @param {number} index @param {Bytes[]} inputs */
  async run(index, inputs) {
    const result = await sizes[index].graph.compute(inputs);
    return { result, transfer: result.map(({ buffer }) => buffer) };
  },

  /** @param {number} index @param {Bytes[]} inputs */
  async profile(index, inputs) {
    const { graph, steps } = sizes[index];
    const times = await graph.profile(inputs);
    return {
      result: steps.map(([kernel, nodes, flops], i) => ({
        kernel,
        nodes,
        flops,
        seconds: times[i],
      })),
    };
  },
};

/**
 * Starts the first backend that works, and says why those before it did not.
 * @param {Manifest} manifest @param {Choices} choices @param {Promise<Bytes>[]} blocks
 */
async function startBest(manifest, choices, blocks) {
  const candidates =
    choices.backend === "auto" ? Object.keys(manifest.backends) : [choices.backend];
  /** @type {Record<string, string>} */
  const reasons = {};
  for (const backend of candidates) {
    try {
      const info = await start(backend, manifest, choices, blocks);
      return { backend, info: { ...info, reasons: { ...reasons, ...info.reasons } } };
    } catch (error) {
      if (backend === candidates.at(-1)) throw error;
      reasons[backend] = messageOf(error);
    }
  }
}

/**
 * @param {string} backend @param {Manifest} manifest @param {Choices} choices
 * @param {Promise<Bytes>[]} blocks
 */
async function start(backend, manifest, choices, blocks) {
  const { plans: stored, refusal } = manifest.backends[backend];
  if (!stored) throw failure("NotSupportedError", `it was not exported for ${backend}: ${refusal}`);
  const runner = await OPENERS[backend](manifest, choices);
  try {
    const { plans, constants } = JSON.parse(new TextDecoder().decode(await download(stored)));
    const constant = constantReader(constants, blocks);
    sizes = [];
    for (const { plan, steps } of plans) {
      sizes.push({ graph: await runner.build(plan, constant), steps });
    }
    return runner.info;
  } catch (error) {
    runner.close();
    throw error;
  }
}

let queue = Promise.resolve();

const post = connectToParent(({ method, values }) => {
  queue = queue.then(async () => {
    try {
      const { result, transfer } = await METHODS[method](...values);
      post({ result }, transfer);
    } catch (error) {
      post({ error: { name: /** @type {Error} */ (error).name, message: messageOf(error) } });
    }
  });
});
