// Fetches an export's files, and gives only bytes that are what was exported.

import { nodeModule } from "./platform.js";
import { failure, messageOf } from "./runner.js";

/** @import { Piece, Stored } from "./manifest.js" */
/** @import { Bytes } from "./runner.js" */

const PARALLEL_PIECES = 4; // of a browser's six connections, so that code and plans need not queue
const WORDS_A_CALL = 1 << 14; // many short calls get a function optimised soonest

/** @param {Stored} stored */
const storedBytes = ({ pieces }) => pieces.reduce((sum, { bytes }) => sum + bytes, 0);

/**
 * Starts to download the blocks, in order.
 * @param {Stored[]} blocks
 * @param {(progress: {loaded: number, total: number}) => void} onProgress
 * @param {AbortSignal} signal
 */
export function downloadWeights(blocks, onProgress, signal) {
  const total = blocks.reduce((sum, block) => sum + storedBytes(block), 0);
  let loaded = 0;
  const onChunk = (/** @type {number} */ bytes) => {
    loaded += bytes;
    onProgress({ loaded, total });
  };
  onChunk(0);
  /** @type {Promise<void>[]} */
  const pieces = [];
  /** @type {typeof downloadPiece} */
  const inTurn = (piece, target) => {
    const turn = pieces.at(-PARALLEL_PIECES) ?? Promise.resolve();
    return pieces[pieces.push(turn.then(() => downloadPiece(piece, target, onChunk, signal))) - 1];
  };
  return blocks.map((block) => download(block, inTurn));
}

/** @param {Stored} stored @returns {Promise<Bytes>} */
export async function download(stored, getPiece = downloadPiece) {
  const whole = new Uint8Array(storedBytes(stored));
  let end = 0;
  await Promise.all(
    stored.pieces.map((piece) => {
      end += piece.bytes;
      return getPiece(piece, whole.subarray(end - piece.bytes, end));
    }),
  );
  if (!stored.isDeflated) return whole;
  const inflated = new Response(whole).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}

/**
 * @param {Piece} piece @param {Bytes} target
 * @param {(bytes: number) => void} [onChunk] @param {AbortSignal} [signal]
 */
async function downloadPiece(piece, target, onChunk, signal) {
  const damaged = (/** @type {string} */ how) => failure("OperationError", `${piece.name} ${how}`);
  let length = 0;
  try {
    for await (const chunk of chunksOf(piece.url, signal)) {
      length += chunk.length;
      if (length > piece.bytes) break;
      target.set(chunk, length - chunk.length);
      onChunk?.(chunk.length);
    }
  } catch (error) {
    throw damaged(`could not be read: ${messageOf(error)}`);
  }
  if (length < piece.bytes) {
    throw damaged(`is cut short or missing: ${length} bytes came, of ${piece.bytes}`);
  }
  if (length > piece.bytes || checksum(target) !== piece.checksum) {
    throw damaged("is stale or damaged: it is not the file that was exported");
  }
}

/** @param {string} url @param {AbortSignal} [signal] @returns {AsyncGenerator<Uint8Array>} */
async function* chunksOf(url, signal) {
  if (nodeModule && url.startsWith("file:")) {
    yield* nodeModule("fs").createReadStream(new URL(url), { signal, highWaterMark: 1 << 20 });
    return;
  }
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${url}`);
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  for (let read = await reader.read(); !read.done; read = await reader.read()) yield read.value;
}

/**
 * As in _export/folder.py. The browser's own hashes are slower than a download from a cache, and a
 * page on plain HTTP has none.
 * @param {Uint8Array} bytes
 */
function checksum(bytes) {
  const count = bytes.length >>> 2;
  const last = new Uint8Array(4);
  last.set(bytes.subarray(4 * count));
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, count);
  let sum = sumOfScrambled(new Int32Array(last.buffer), count);
  for (let first = 0; first < count; first += WORDS_A_CALL) {
    sum += sumOfScrambled(words.subarray(first, first + WORDS_A_CALL), first);
  }
  return sum >>> 0;
}

/** @param {Int32Array} words @param {number} first The position of the first word. */
function sumOfScrambled(words, first) {
  let sum = 0;
  for (let i = 0; i < words.length; i++) {
    const mixed = Math.imul(words[i] ^ (words[i] >>> 16) ^ (first + i), 0x9e3779b1 | 0);
    sum = (sum + (mixed ^ (mixed >>> 15))) | 0;
  }
  return sum;
}
