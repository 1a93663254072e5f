// Fetches an export's files, and gives only bytes that are what was exported.

import { nodeModule } from "./platform.js";
import { failure, messageOf } from "./runner.js";

/** @import { Piece, Stored } from "./manifest.js" */
/** @import { Bytes } from "./runner.js" */

const PARALLEL_PIECES = 4; // of a browser's six connections, so that code and plans need not queue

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
  let [length, checksum] = [0, 0];
  try {
    for await (const chunk of chunksOf(piece.url, signal)) {
      length += chunk.length;
      if (length > piece.bytes) break;
      target.set(chunk, length - chunk.length);
      checksum = crc32(chunk, checksum);
      onChunk?.(chunk.length);
    }
  } catch (error) {
    throw damaged(`could not be read: ${messageOf(error)}`);
  }
  if (length < piece.bytes) {
    throw damaged(`is cut short or missing: ${length} bytes came, of ${piece.bytes}`);
  }
  if (length > piece.bytes || checksum !== piece.crc32) {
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

/** Row `n` has the CRC of each byte followed by `n` zero bytes. */
const CRCS = new Int32Array(8 * 256);
for (let i = 0; i < CRCS.length; i++) {
  let crc = i < 256 ? i : CRCS[i - 256];
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  CRCS[i] = crc;
}

/**
 * zlib's CRC-32, by slicing-by-8. The browser's own hashes take only whole files, and a page on
 * plain HTTP has none.
 * @param {Uint8Array} bytes @param {number} before That of the bytes that came before.
 */
function crc32(bytes, before) {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let [crc, at] = [~before, 0];
  for (const last = bytes.length - 8; at <= last; at += 8) {
    crc = wordCrc(words.getInt32(at, true) ^ crc, 4) ^ wordCrc(words.getInt32(at + 4, true), 0);
  }
  for (; at < bytes.length; at++) crc = (crc >>> 8) ^ CRCS[(crc ^ bytes[at]) & 255];
  return ~crc >>> 0;
}

/** @param {number} word @param {number} zeros How many bytes follow it. */
function wordCrc(word, zeros) {
  return (
    CRCS[256 * (zeros + 3) + (word & 255)] ^
    CRCS[256 * (zeros + 2) + ((word >>> 8) & 255)] ^
    CRCS[256 * (zeros + 1) + ((word >>> 16) & 255)] ^
    CRCS[256 * zeros + (word >>> 24)]
  );
}
