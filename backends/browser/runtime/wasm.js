// Runs the plans of backends/wasm.

import { copier, viewAs } from "./packing.js";
import { cores } from "./platform.js";
import { allFinished, failure, releasable, Shared } from "./runner.js";
import { chooseVariant, detectFeatures } from "./wasm-detection.js";
import { Engine } from "./wasm-engine.js";

/** @import { Packing } from "./packing.js" */
/** @import { Bytes, ConstantReader, Graph, Runner } from "./runner.js" */
/** @import { Block } from "./wasm-memory.js" */

/** @typedef {[offset: number, count: number][]} Batches Of commands in the image. */

/**
 * @typedef {object} WasmPlan
 * @property {number[]} inputs The bytes of each.
 * @property {number[]} outputs
 * @property {Packing[]} constants
 * @property {string[]} symbols
 * @property {number} arenaBytes
 * @property {number[]} words The image, to which each word's region adds its address.
 * @property {number[]} regions
 * @property {Batches} batches
 * @property {Batches[]} steps
 */

const MOST_DEFAULT_THREADS = 8; // a page shares the machine
const MOST_THREADS = 256;

/**
 * @param {object} options
 * @param {(variant: string) => Promise<BufferSource>} options.binary
 * @param {string} [options.variant] By default the best that can run.
 * @param {number} [options.threads] One is used where workers cannot share memory.
 * @returns {Promise<Runner<WasmPlan, Block>>}
 */
export async function openWasm({ binary, variant: wanted, threads: asked }) {
  const { features, reasons } = detectFeatures();
  const { variant, isShared } = chooseVariant(reasons, wanted ?? undefined);
  const usable = isShared && features.threads ? MOST_THREADS : 1;
  const threads = Math.min(asked ?? Math.min(cores, MOST_DEFAULT_THREADS), usable);
  const engine = new Engine(await WebAssembly.compile(await binary(variant)), isShared, threads);
  const { heap, health } = engine;
  const weights = new Shared((/** @type {Block} */ block) => heap.free(block));
  const description = `${variant} on ${threads} thread${threads > 1 ? "s" : ""}`;
  return {
    info: { description, variant, threads, features, reasons },
    lost: health.lost,
    async allocate(bytes) {
      const block = heap.allocate(bytes);
      heap.view(block).fill(0);
      return block;
    },
    write: async (tensor, data) => heap.view(tensor).set(data),
    async read(tensor) {
      health.check();
      return heap.view(tensor).slice();
    },
    release: (tensor) => heap.free(tensor),
    build: (plan, constant) => build(engine, weights, plan, constant),
    close: () => engine.close(),
  };
}

/**
 * @param {Engine} engine
 * @param {Shared<Block>} weights
 * @param {WasmPlan} plan
 * @param {ConstantReader} constant
 * @returns {Promise<Graph<Block>>}
 */
function build(engine, weights, plan, constant) {
  const { heap } = engine;
  return releasable(async (cleanups) => {
    const symbols = plan.symbols.map((name) => {
      const value = engine.symbols.get(name);
      if (value === undefined) throw failure("OperationError", `the WASM binary has no ${name}`);
      return value;
    });
    /** @type {Map<Block, Packing>} */
    const unfilled = new Map();
    const constants = plan.constants.map((packing) => {
      const reserve = () => {
        const block = heap.allocate(packing.bytes);
        unfilled.set(block, packing);
        return block;
      };
      return weights.acquire(JSON.stringify(packing), reserve, cleanups).address;
    });
    const image = heap.allocate(4 * plan.words.length);
    cleanups.push(() => heap.free(image));
    heap.free(heap.allocate(plan.arenaBytes)); // fail now, not at the first run
    await allFinished([...unfilled].map((entry) => fill(engine, ...entry, constant)));
    await engine.ready();
    return runnable(engine, plan, image, [...constants, ...symbols]);
  });
}

/**
 * @param {Engine} engine @param {Block} block @param {Packing} packing
 * @param {ConstantReader} constant
 */
async function fill(engine, block, packing, constant) {
  const { heap } = engine;
  const makeCopies = await copier(packing, constant);
  const { mix } = packing;
  if (!mix) return makeCopies(heap.view(block));
  const [rows, count] = [mix.length, mix[0].length];
  const columns = packing.bytes / 4 / rows;
  borrowing(heap, [4 * rows * count, 4 * count * columns], ([matrix, terms]) => {
    viewAs(Float32Array, heap.view(matrix)).set(mix.flat());
    makeCopies(heap.view(terms));
    engine.mix(matrix.address, terms.address, block.address, rows, count, columns);
  });
}

/**
 * Lends blocks for a while, so that all graphs reuse the same memory.
 * @template T
 * @param {Engine["heap"]} heap
 * @param {number[]} sizes
 * @param {(blocks: Block[]) => T} use
 */
function borrowing(heap, sizes, use) {
  const blocks = [];
  try {
    for (const bytes of sizes) blocks.push(heap.allocate(bytes));
    return use(blocks);
  } finally {
    for (const block of blocks) heap.free(block);
  }
}

/**
 * @param {Engine} engine
 * @param {WasmPlan} plan
 * @param {Block} image
 * @param {number[]} fixedBases Those of the regions that never move.
 * @returns {Omit<Graph<Block>, "release">}
 */
function runnable(engine, plan, image, fixedBases) {
  const { heap } = engine;
  let bound = "";

  /** Rewrites the image if anything has moved. @param {Block[]} blocks The arena, and the tensors. */
  function bind(blocks) {
    const addresses = blocks.map(({ address }) => address);
    if (bound === addresses.join()) return;
    bound = addresses.join();
    const bases = [0, image.address, ...addresses, ...fixedBases];
    const words = viewAs(Uint32Array, heap.view(image));
    for (let i = 0; i < words.length; i++) words[i] = plan.words[i] + bases[plan.regions[i]];
  }

  /** @param {Batches} batches */
  function execute(batches) {
    for (const [offset, count] of batches) engine.run(image.address + offset, count);
  }

  /**
   * @template T
   * @param {Bytes[]} inputs
   * @param {(outputs: Block[]) => T} run
   */
  function withInputs(inputs, run) {
    return borrowing(heap, [plan.arenaBytes, ...plan.inputs, ...plan.outputs], (blocks) => {
      for (const [i, data] of inputs.entries()) heap.view(blocks[1 + i]).set(data);
      bind(blocks);
      return run(blocks.slice(1 + plan.inputs.length));
    });
  }

  return {
    compute: async (inputs) =>
      withInputs(inputs, (outputs) => {
        execute(plan.batches);
        return outputs.map((block) => heap.view(block).slice());
      }),
    run: async (inputs, outputs) =>
      borrowing(heap, [plan.arenaBytes], ([arena]) => {
        bind([arena, ...inputs, ...outputs]);
        execute(plan.batches);
      }),
    profile: async (inputs) =>
      withInputs(inputs, () =>
        plan.steps.map((batches) => {
          const start = performance.now();
          execute(batches);
          return (performance.now() - start) / 1000;
        }),
      ),
  };
}
