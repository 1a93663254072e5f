// Loads an exported model onto a runner and runs it, answering the calls of model.js in order.

import { constantReader } from "./constants.js";
import { download } from "./download.js";
import { failure, messageOf } from "./runner.js";
import { Stream } from "./stream.js";

/** @import { Manifest } from "./manifest.js" */
/** @import { Thread } from "./platform.js" */
/** @import { Bytes, Graph, Runner } from "./runner.js" */

/** @typedef {{backend: string, threads?: number}} Choices */
/** @typedef {[kernel: string, nodes: string, flops: number]} StepName */
/** @typedef {Record<string, (manifest: Manifest, choices: Choices) => Promise<Runner<any, any>>>} Openers */
/** @typedef {(...values: any[]) => Promise<{result: unknown, transfer?: ArrayBuffer[]}>} Method */

export class Loader {
  /** @type {{graph: Graph<unknown>, steps: StepName[], isInPlace?: boolean}[]} */
  #sizes = [];
  /** @type {Map<number, Stream>} */
  #streams = new Map();
  /** @type {any} */
  #runner;
  /** @type {((data: Bytes) => void)[]} For each block of weights. */
  #receivers = [];
  #queue = Promise.resolve();
  #openers;
  #post;

  /** @param {Openers} openers @param {Thread["post"]} post */
  constructor(openers, post) {
    this.#openers = openers;
    this.#post = post;
  }

  /** @param {{method: Exclude<keyof Loader, "answer"> | "receive", values: any[]}} call */
  answer({ method, values }) {
    // A block gets no answer, and skips the queue, where `load` is waiting for it.
    if (method === "receive") return this.#receivers[values[0]](values[1]);
    this.#queue = this.#queue.then(async () => {
      try {
        const { result, transfer } = await /** @type {Method} */ (this[method])(...values);
        this.#post({ result }, transfer);
      } catch (error) {
        const { name } = /** @type {Error} */ (error);
        this.#post({ error: { name, message: messageOf(error) } });
      }
    });
  }

  /** @param {Manifest} manifest @param {Choices} choices */
  async load(manifest, choices) {
    const blocks = manifest.weights.map(() => new Promise((it) => this.#receivers.push(it)));
    const [result] = await Promise.all([this.#startBest(manifest, choices, blocks), ...blocks]);
    // The graphs hold the weights now, and their closures would keep the blocks in memory too.
    blocks.length = this.#receivers.length = 0;
    return { result };
  }

  /** @param {number} index @param {Bytes[]} inputs */
  async run(index, inputs) {
    const result = await this.#sizes[index].graph.compute(inputs);
    return { result, transfer: result.map(({ buffer }) => buffer) };
  }

  /**
   * @param {number} id @param {import("./manifest.js").StreamSize[]} sizes
   * @param {number} first The index of their first plan.
   * @param {Record<string, string>} carry @param {number} capacity
   */
  async openStream(id, sizes, first, carry, capacity) {
    const plans = sizes.map((size, i) => ({ size, ...this.#sizes[first + i] }));
    this.#streams.set(id, new Stream(this.#runner, plans, carry, capacity));
    return { result: undefined };
  }

  /** @param {number} id @param {Record<string, import("./api.js").Input>} inputs */
  async step(id, inputs) {
    const result = (await this.#streams.get(id)?.run(inputs)) ?? {};
    return { result, transfer: Object.values(result).map(({ data }) => data.buffer) };
  }

  /** @param {number} id @param {boolean} isLast */
  async resetStream(id, isLast) {
    this.#streams.get(id)?.reset();
    if (isLast) this.#streams.delete(id);
    return { result: undefined };
  }

  /** @param {number} index @param {Bytes[]} inputs */
  async profile(index, inputs) {
    const { graph, steps } = this.#sizes[index];
    const times = await graph.profile(inputs);
    return {
      result: steps.map(([kernel, nodes, flops], i) => ({
        kernel,
        nodes,
        flops,
        seconds: times[i],
      })),
    };
  }

  /**
   * Starts the first backend that works, and says why those before it did not.
   * @param {Manifest} manifest @param {Choices} choices @param {Promise<Bytes>[]} blocks
   */
  async #startBest(manifest, choices, blocks) {
    const candidates =
      choices.backend === "auto" ? Object.keys(manifest.backends) : [choices.backend];
    /** @type {Record<string, string>} */
    const reasons = {};
    for (const backend of candidates) {
      try {
        const info = await this.#start(backend, manifest, choices, blocks);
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
  async #start(backend, manifest, choices, blocks) {
    const { plans: stored, refusal } = manifest.backends[backend];
    if (!stored) {
      throw failure("NotSupportedError", `it was not exported for ${backend}: ${refusal}`);
    }
    const planning = download(stored);
    planning.catch(() => {}); // awaited below, unless the runner fails first
    const runner = await this.#openers[backend](manifest, choices);
    try {
      const { plans, constants } = JSON.parse(new TextDecoder().decode(await planning));
      const constant = constantReader(constants, blocks);
      this.#sizes = [];
      for (const { plan, ...rest } of plans) {
        this.#sizes.push({ graph: await runner.build(plan, constant), ...rest });
      }
      this.#runner = runner;
      return runner.info;
    } catch (error) {
      runner.close();
      throw error;
    }
  }
}
