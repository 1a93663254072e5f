// An exported model, as a page sees it. This thread downloads the weights, so that they arrive while
// the worker starts and packs. The rest is done by loader.js, in the worker.

import { downloadWeights } from "./download.js";
import { FORMAT } from "./manifest.js";
import { startThread } from "./platform.js";
import { failure } from "./runner.js";
import { openStream } from "./stream-handle.js";
import { finishOutputs, prepareInputs } from "./tensors.js";

/** @import { LoadOptions, Model } from "./api.js" */
/** @import { Manifest } from "./manifest.js" */
/** @import { Thread } from "./platform.js" */
/** @import { Bytes } from "./runner.js" */

/** @typedef {(onMessage: (message: any) => void, onFailure: (cause: string) => void) => Thread} Start */

/** @type {Start} */
function startWorker(onMessage, onFailure) {
  const inBrowser = () => new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  return startThread(inBrowser, "worker.js", onMessage, onFailure);
}

/**
 * @param {Manifest} manifest
 * @param {LoadOptions} [options]
 * @param {Start} [start]
 * @returns {Promise<Model>}
 */
export async function loadModel(manifest, options = {}, start = startWorker) {
  if (manifest.format !== FORMAT) {
    const problem = `this export has format ${manifest.format}, and its runtime reads ${FORMAT}`;
    throw failure("NotSupportedError", `${problem}; export the model again`);
  }
  const { onProgress, ...choices } = checkedOptions(options, Object.keys(manifest.backends));
  const worker = new Connection(start);
  const { backend, info } = await loadInto(worker, manifest, choices, onProgress);

  /** @param {string} method @param {Parameters<Model["run"]>[0]} inputs */
  async function send(method, inputs) {
    worker.check();
    const { index, data } = prepareInputs(manifest.sizes, inputs);
    const buffers = data.map(({ buffer }) => buffer);
    return [manifest.sizes[index], await worker.call(method, [index, data], buffers)];
  }

  return {
    backend,
    info,
    sizes: structuredClone(manifest.sizes.map(({ inputs, outputs }) => ({ inputs, outputs }))),
    run: (inputs) => send("run", inputs).then(([size, results]) => finishOutputs(size, results)),
    stream: (options) => openStream(worker, manifest, options),
    profile: (inputs) => send("profile", inputs).then(([, steps]) => steps),
    destroy: () => worker.close(failure("InvalidStateError", "the model was destroyed")),
  };
}

/**
 * @param {Connection} worker @param {Manifest} manifest @param {object} choices
 * @param {NonNullable<LoadOptions["onProgress"]>} onProgress
 */
async function loadInto(worker, manifest, choices, onProgress) {
  const downloads = new AbortController();
  const loading = worker.call("load", [manifest, choices]);
  async function sendWeights() {
    const blocks = downloadWeights(manifest.weights, onProgress, downloads.signal);
    await Promise.all(blocks.map(async (block, index) => worker.sendBlock(index, await block)));
  }
  try {
    return (await Promise.all([loading, sendWeights()]))[0];
  } catch (error) {
    downloads.abort();
    worker.close(/** @type {Error} */ (error));
    throw error;
  }
}

/** @param {LoadOptions} options @param {string[]} backends */
function checkedOptions(options, backends) {
  if (typeof options !== "object") {
    throw new TypeError(`expected options such as { backend: "wasm" }, got a ${typeof options}`);
  }
  const { backend = "auto", threads, onProgress = () => {}, ...others } = options;
  for (const name of Object.keys(others)) {
    throw new TypeError(`unknown option "${name}"; there are backend, threads and onProgress`);
  }
  if (backend !== "auto" && !backends.includes(backend)) {
    throw new TypeError(`backend is "${backend}"; choose from auto, ${backends.join(", ")}`);
  }
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1)) {
    throw new TypeError(`threads must be a whole number from 1 up, got ${threads}`);
  }
  if (typeof onProgress !== "function") throw new TypeError("onProgress must be a function");
  return { backend, threads, onProgress };
}

/** Calls to the worker, which answers them in order. */
export class Connection {
  /** @type {{resolve: (result: any) => void, reject: (error: Error) => void}[]} */
  #waiting = [];
  /** @type {Error | undefined} */
  #ended;
  #thread;

  /** @param {Start} start */
  constructor(start) {
    this.#thread = start(
      (answer) => this.#settle(answer),
      (cause) => this.close(failure("LostError", `the model's worker failed: ${cause}`)),
    );
  }

  check() {
    if (this.#ended) throw this.#ended;
  }

  /**
   * @param {string} method @param {unknown[]} values @param {Transferable[]} [transfer]
   * @returns {Promise<any>}
   */
  call(method, values, transfer) {
    if (this.#ended) return Promise.reject(this.#ended);
    this.#thread.post({ method, values }, transfer);
    this.#thread.keepAlive(true);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  /** @param {number} index @param {Bytes} data */
  sendBlock(index, data) {
    this.#thread.post({ method: "receive", values: [index, data] }, [data.buffer]);
  }

  /** @param {Error} reason */
  close(reason) {
    this.#ended = reason;
    this.#thread.terminate();
    for (const { reject } of this.#waiting.splice(0)) reject(reason);
  }

  /** @param {{result?: unknown, error?: {name: any, message: string}}} answer */
  #settle({ result, error }) {
    const call = this.#waiting.shift();
    this.#thread.keepAlive(this.#waiting.length > 0);
    if (error) call?.reject(failure(error.name, error.message));
    else call?.resolve(result);
  }
}
