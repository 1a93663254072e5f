// An export's constants: most are downloaded, and the rest are computed from those.

import { download, storedBytes } from "./download.js";
import { pack, viewAs } from "./packing.js";
import { ARRAYS, halfToFloat } from "./tensors.js";

/** @import { DataType } from "./api.js" */
/** @import { Stored } from "./manifest.js" */
/** @import { Packing } from "./packing.js" */
/** @import { Bytes, ConstantReader } from "./runner.js" */

/**
 * @typedef {object} Recipe A folded constant, as nnapi/_compiler/expression.py defines its code.
 * @property {[packing: Packing, dataType: DataType][]} loads
 * @property {[op: string, type: DataType, operands: number[], value: any][]} code Empty for a copy.
 * @property {DataType} dataType
 */

/** @typedef {[block: number, offset: number, bytes: number] | Recipe} Source */

const PARALLEL_PIECES = 4; // of a browser's six connections, so that plans need not queue

/**
 * Starts to download the blocks, in order.
 * @param {Stored[]} blocks
 * @param {(progress: {loaded: number, total: number}) => void} onProgress
 */
export function downloadWeights(blocks, onProgress) {
  const total = blocks.reduce((sum, block) => sum + storedBytes(block), 0);
  let loaded = 0;
  const onChunk = (/** @type {number} */ bytes) => {
    loaded += bytes;
    onProgress({ loaded, total });
  };
  onChunk(0);
  /** @type {Promise<void>[]} */
  const tasks = [];
  const schedule = (/** @type {() => Promise<void>} */ task) => {
    const turn = tasks.at(-PARALLEL_PIECES) ?? Promise.resolve();
    return tasks[tasks.push(turn.then(task)) - 1];
  };
  return blocks.map((block) => download(block, onChunk, schedule));
}

/**
 * @param {Record<number, Source>} sources
 * @param {Promise<Bytes>[]} blocks
 * @returns {ConstantReader}
 */
export function constantReader(sources, blocks) {
  /** @type {ConstantReader} */
  const constant = async (id) => {
    const source = sources[id];
    if (!Array.isArray(source)) return evaluate(source, constant);
    const [block, offset, bytes] = source;
    return (await blocks[block]).subarray(offset, offset + bytes);
  };
  return constant;
}

/** Rounding these from float64 gives float32's own result. */
const OPERATIONS = /** @type {Record<string, (a: number, b: number) => number>} */ ({
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  sqrt: Math.sqrt,
  cast: (a) => a,
});

/** @type {Float32Array | undefined} */
let halves;

/** @param {Recipe} recipe @param {ConstantReader} constant */
async function evaluate({ loads, code, dataType }, constant) {
  const loaded = await Promise.all(
    loads.map(async ([packing]) => {
      /** @type {Uint8Array} */
      let bytes = new Uint8Array();
      await pack(packing, constant, () => {
        bytes = new Uint8Array(packing.bytes);
        return bytes;
      });
      return bytes;
    }),
  );
  if (!code.length) return loaded[0];
  const count = loaded[0].length / ARRAYS[loads[0][1]].BYTES_PER_ELEMENT;
  /** @type {Float32Array[]} */
  const results = [];
  for (const [op, type, operands, value] of code) {
    const result = new ARRAYS[type](count);
    if (op === "literal") result.fill(Number(value));
    else if (op === "load") widen(loaded[value], loads[value][1], result);
    else {
      const operation = op === "mul" && type !== "float32" ? Math.imul : OPERATIONS[op];
      const [a, b = a] = operands.map((index) => results[index]);
      for (let i = 0; i < count; i++) result[i] = operation(a[i], b[i]);
    }
    results.push(result);
  }
  const last = results[results.length - 1];
  return new Uint8Array(
    (last instanceof ARRAYS[dataType] ? last : new ARRAYS[dataType](last)).buffer,
  );
}

/** @param {Uint8Array} bytes @param {DataType} dataType @param {Float32Array} target */
function widen(bytes, dataType, target) {
  if (dataType !== "float16") return target.set(viewAs(ARRAYS[dataType], bytes));
  halves ??= Float32Array.from({ length: 1 << 16 }, (_, bits) => halfToFloat(bits));
  const bits = viewAs(Uint16Array, bytes);
  for (let i = 0; i < bits.length; i++) target[i] = halves[bits[i]];
}
