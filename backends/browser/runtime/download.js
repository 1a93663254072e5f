// Fetches an export's files, and gives only bytes that are exactly what was exported.

import { nodeModule } from "./platform.js";
import { failure, messageOf } from "./runner.js";

/** @import { Piece, Stored } from "./manifest.js" */
/** @import { Bytes } from "./runner.js" */

/** @param {Stored} stored */
export const storedBytes = ({ pieces }) => pieces.reduce((sum, { bytes }) => sum + bytes, 0);

/**
 * @param {Stored} stored
 * @param {(bytes: number) => void} [onChunk]
 * @param {(task: () => Promise<void>) => Promise<void>} [schedule] Decides when a piece starts.
 * @returns {Promise<Bytes>}
 */
export async function download(stored, onChunk = () => {}, schedule = (task) => task()) {
  const whole = new Uint8Array(storedBytes(stored));
  let end = 0;
  await Promise.all(
    stored.pieces.map((piece) => {
      const target = whole.subarray(end, end + piece.bytes);
      end += piece.bytes;
      return schedule(() => downloadPiece(piece, target, onChunk));
    }),
  );
  if (!stored.isDeflated) return whole;
  const inflated = new Response(whole).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}

/** @param {Piece} piece @param {Bytes} target @param {(bytes: number) => void} onChunk */
async function downloadPiece(piece, target, onChunk) {
  const damaged = (/** @type {string} */ how) => failure("OperationError", `${piece.name} ${how}`);
  let length = 0;
  try {
    for await (const chunk of chunksOf(piece)) {
      length += chunk.length;
      if (length > piece.bytes) break;
      target.set(chunk, length - chunk.length);
      onChunk(chunk.length);
    }
  } catch (error) {
    throw damaged(`could not be read: ${messageOf(error)}`);
  }
  if (length < piece.bytes) {
    throw damaged(`is cut short or missing: ${length} bytes came, of ${piece.bytes}`);
  }
  if (length > piece.bytes || (canHash && (await sha256(target)) !== piece.sha256)) {
    throw damaged("is stale or damaged: it is not the file that was exported");
  }
}

// A page on plain HTTP has no `crypto.subtle`. There `fetch` checks the hash, which holds a file
// back until it is whole, and does not say what was wrong.
const canHash = Boolean(crypto.subtle);

/** @param {Bytes} bytes */
async function sha256(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return btoa(String.fromCharCode(...digest));
}

/** @param {Piece} piece @returns {AsyncGenerator<Uint8Array>} */
async function* chunksOf({ url, sha256 }) {
  if (nodeModule && url.startsWith("file:")) {
    yield await nodeModule("fs/promises").readFile(new URL(url));
    return;
  }
  const response = await fetch(url, { integrity: canHash ? "" : `sha256-${sha256}` }).catch(
    (error) => {
      throw canHash ? error : new Error("it is missing, cut short or stale");
    },
  );
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${url}`);
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  for (let read = await reader.read(); !read.done; read = await reader.read()) yield read.value;
}
