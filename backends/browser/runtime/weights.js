// An export's constants: most are downloaded, and the rest are computed from those.

import { download, storedBytes } from "./download.js";
import { evaluate } from "./recipes.js";

/** @import { Stored } from "./manifest.js" */
/** @import { Recipe } from "./recipes.js" */
/** @import { Bytes, ConstantReader } from "./runner.js" */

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
