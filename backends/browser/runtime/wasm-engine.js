// One binary brought to life: its memory, the instance that leads a run, and the helper threads.

import { cores, startThread } from "./platform.js";
import { Health, messageOf } from "./runner.js";
import { createMemory, Heap } from "./wasm-memory.js";

/** @import { Thread } from "./platform.js" */

const SPINS = 400_000; // looks at a flag before a waiting thread sleeps
const SPINS_WHEN_OVERSUBSCRIBED = 2_000;
const SYMBOL_BYTES = 32;
const SYMBOL_NAME_BYTES = 28;

export class Engine {
  health = new Health();
  /** @type {Map<string, number>} */
  symbols = new Map();
  /** @type {Thread[]} */
  #helpers = [];
  /** @type {Promise<unknown>[]} */
  #starts = [];
  /** @type {any} */
  #exports;
  #failed; // a flag that a helper sets

  /**
   * @param {WebAssembly.Module} module
   * @param {boolean} isShared
   * @param {number} threads
   */
  constructor(module, isShared, threads) {
    const memory = createMemory(isShared);
    const exports = /** @type {any} */ (
      new WebAssembly.Instance(module, { env: { memory } }).exports
    );
    this.#exports = exports;
    this.heap = new Heap(memory, exports.heap_start());
    const newStackTop = () => {
      const { address, bytes } = this.heap.allocate(exports.stack_bytes());
      return address + bytes;
    };
    exports.__stack_pointer.value = newStackTop();
    this.#readSymbols();
    this.#failed = this.heap.allocate(4);
    if (threads > 1)
      exports.configure(threads, threads > cores ? SPINS_WHEN_OVERSUBSCRIBED : SPINS);
    for (let number = 1; number < threads; number++) {
      const failedAt = this.#failed.address;
      this.#startHelper({ module, memory, stackTop: newStackTop(), number, failedAt });
    }
  }

  /** A browser starts a worker only while its parent is idle, so wait for this before a run. */
  async ready() {
    await Promise.race([Promise.all(this.#starts), this.health.lost]);
    this.health.check();
  }

  /** Runs `count` commands from that address. @param {number} address @param {number} count */
  run(address, count) {
    this.health.check();
    try {
      this.#exports.run(address, count);
    } catch (error) {
      this.health.lose(`a WASM kernel failed: ${messageOf(error)}`);
    }
    if (this.heap.view(this.#failed)[0])
      this.health.lose("a WASM kernel failed on a helper thread");
    this.health.check();
  }

  /** A matrix product, as mix.c declares it. @param {number[]} parameters */
  mix(...parameters) {
    this.#exports.mix(...parameters);
  }

  close() {
    this.health.lose("the runner was closed");
    this.#exports.stop?.();
    for (const helper of this.#helpers) helper.terminate();
  }

  #readSymbols() {
    const bytes = SYMBOL_BYTES * this.#exports.symbol_count();
    const table = this.heap.view({ address: this.#exports.first_symbol(), bytes }).slice();
    for (let at = 0; at < bytes; at += SYMBOL_BYTES) {
      const name = String.fromCharCode(...table.subarray(at, at + SYMBOL_NAME_BYTES));
      const value = new DataView(table.buffer).getUint32(at + SYMBOL_NAME_BYTES, true);
      this.symbols.set(name.replaceAll("\0", ""), value);
    }
  }

  /** @param {object} job */
  #startHelper(job) {
    const started = new Promise((resolve) => {
      const helper = startThread(
        () => new Worker(new URL("./wasm-helper.js", import.meta.url), { type: "module" }),
        "wasm-helper.js",
        resolve,
        (cause) => this.health.lose(`a WASM thread failed: ${cause}`),
      );
      this.#helpers.push(helper);
      helper.post(job);
    });
    this.#starts.push(started);
  }
}
