// A module's linear memory, and which of its addresses are in use.

import { failure, roundUp } from "./runner.js";

/** @typedef {{address: number, bytes: number}} Block */

const PAGE_BYTES = 1 << 16;
const MOST_PAGES = (1 << 16) - 1; // as the binaries are linked
const FEWEST_RESERVED_PAGES = 1 << 10;
const ALIGNMENT = 64; // a cache line
const OVERREAD_BYTES = 64; // kernels load whole vectors at the end of a tensor

/** @param {number} bytes */
const footprint = (bytes) => roundUp(Math.max(bytes, 1), ALIGNMENT);

/** A shared memory reserves its maximum at once, which a phone may refuse. @param {boolean} shared */
export function createMemory(shared, maximum = MOST_PAGES) {
  try {
    return new WebAssembly.Memory({ initial: 1, maximum, shared });
  } catch (error) {
    if (maximum <= FEWEST_RESERVED_PAGES) throw error;
    return createMemory(shared, maximum >> 1);
  }
}

/** Hands out the lowest gap that fits, so that the memory grows only when it must. */
export class Heap {
  #memory;
  #gaps; // in order

  /** @param {WebAssembly.Memory} memory @param {number} start */
  constructor(memory, start) {
    this.#memory = memory;
    this.#gaps = [{ start: roundUp(start, ALIGNMENT), end: Number.POSITIVE_INFINITY }];
  }

  /** @param {number} bytes @returns {Block} */
  allocate(bytes) {
    const size = footprint(bytes);
    const index = this.#gaps.findIndex(({ start, end }) => end - start >= size);
    const gap = this.#gaps[index];
    const address = gap.start;
    this.#cover(address + size + OVERREAD_BYTES);
    gap.start += size;
    if (gap.start === gap.end) this.#gaps.splice(index, 1);
    return { address, bytes };
  }

  /** @param {Block} block */
  free({ address, bytes }) {
    const gap = { start: address, end: address + footprint(bytes) };
    const index = this.#gaps.findIndex(({ start }) => start > address);
    if (this.#gaps[index].start === gap.end) gap.end = this.#gaps.splice(index, 1)[0].end;
    if (this.#gaps[index - 1]?.end === gap.start) this.#gaps[index - 1].end = gap.end;
    else this.#gaps.splice(index, 0, gap);
  }

  /** The block's contents, good until the next `allocate`. @param {Block} block */
  view({ address, bytes }) {
    return new Uint8Array(this.#memory.buffer, address, bytes);
  }

  /** @param {number} end */
  #cover(end) {
    const pages = Math.ceil((end - this.#memory.buffer.byteLength) / PAGE_BYTES);
    try {
      if (pages > 0) this.#memory.grow(pages);
    } catch {
      const needed = end.toLocaleString("en");
      throw failure("OperationError", `out of WASM memory: it cannot grow to ${needed} bytes`);
    }
  }
}
