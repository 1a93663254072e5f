// The few things that a browser and Node.js spell differently.

/**
 * Node's modules are reached with no `import`, so that bundlers do not look for them.
 * @type {NodeJS.Process["getBuiltinModule"] | undefined}
 */
export const nodeModule = "location" in globalThis ? undefined : process.getBuiltinModule;

export const cores = nodeModule?.("os").availableParallelism() ?? navigator.hardwareConcurrency;

/**
 * @typedef {object} Thread
 * @property {(message: unknown, transfer?: Transferable[]) => void} post
 * @property {(isNeeded: boolean) => void} keepAlive Whether Node.js waits for it before exiting.
 * @property {() => void} terminate
 */

/**
 * @param {() => Worker} inBrowser Written out by the caller, in the form that bundlers look for.
 * @param {string} script The same file of this folder, for Node.js.
 * @param {(message: any) => void} onMessage
 * @param {(cause: string) => void} onFailure
 * @returns {Thread}
 */
export function startThread(inBrowser, script, onMessage, onFailure) {
  if (nodeModule) {
    const file = new URL(script, import.meta.url);
    const worker = new (nodeModule("worker_threads").Worker)(file, { execArgv: [] });
    worker.on("message", onMessage).on("error", (error) => onFailure(error.message));
    return {
      post: (message, transfer) => worker.postMessage(message, /** @type {any} */ (transfer)),
      keepAlive: (isNeeded) => (isNeeded ? worker.ref() : worker.unref()),
      terminate: () => worker.terminate(),
    };
  }
  const worker = inBrowser();
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = ({ message }) => onFailure(message ?? `${script} could not be loaded`);
  return {
    post: (message, transfer = []) => worker.postMessage(message, transfer),
    keepAlive() {},
    terminate: () => worker.terminate(),
  };
}

/**
 * For a worker: listens to the thread that started it, and gives the function that answers.
 * @param {(message: any) => void} onMessage
 * @returns {Thread["post"]}
 */
export function connectToParent(onMessage) {
  /** @type {any} */
  const port = nodeModule?.("worker_threads").parentPort ?? globalThis;
  port.addEventListener("message", (/** @type {MessageEvent} */ { data }) => onMessage(data));
  return (message, transfer = []) => port.postMessage(message, transfer);
}
