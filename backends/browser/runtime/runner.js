// What the WASM and WebGPU runners have in common. A runner makes no choices: it allocates,
// uploads and launches what a plan says. It takes one call at a time, and belongs in a worker,
// because packing and WASM kernels block their thread.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */
/** @typedef {(id: any) => Promise<Uint8Array>} ConstantReader Gives data aligned to 8 bytes. */

/**
 * @template Tensor
 * @typedef {object} Graph Inputs and outputs are in the plan's order.
 * @property {(inputs: Bytes[]) => Promise<Bytes[]>} compute
 * @property {(inputs: Tensor[], outputs: Tensor[]) => Promise<void>} run
 * @property {(inputs: Bytes[]) => Promise<number[]>} profile The seconds of each step.
 * @property {() => void} release
 */

/**
 * @template Plan, Tensor
 * @typedef {object} Runner
 * @property {{description: string} & Record<string, any>} info What was detected and chosen.
 * @property {Promise<string>} lost Gives the cause, once the runner cannot be used again.
 * @property {(bytes: number, descriptor?: object) => Promise<Tensor>} allocate Zeroed.
 * @property {(tensor: Tensor, data: Bytes) => Promise<void>} write
 * @property {(tensor: Tensor) => Promise<Bytes>} read
 * @property {(tensor: Tensor) => void} release
 * @property {(plan: Plan, constant: ConstantReader) => Promise<Graph<Tensor>>} build
 * @property {() => void} close
 */

/**
 * @param {"InvalidStateError" | "LostError" | "NotSupportedError" | "OperationError"} name
 * @param {string} message
 */
export function failure(name, message) {
  return Object.assign(new Error(message), { name });
}

/** @param {unknown} error */
export function messageOf(error) {
  return /** @type {{message?: string}} */ (error)?.message || String(error);
}

/** @param {number} bytes @param {number} multiple */
export function roundUp(bytes, multiple) {
  return Math.ceil(bytes / multiple) * multiple;
}

/** Whether a runner can still be used. The first cause is the one that is kept. */
export class Health {
  /** @type {string | undefined} */
  #cause;
  /** @type {(cause: string) => void} */
  #resolve = () => {};
  /** @type {Promise<string>} */
  lost = new Promise((resolve) => {
    this.#resolve = resolve;
  });

  /** @param {string} cause */
  lose(cause) {
    this.#cause ??= cause;
    this.#resolve(cause);
  }

  check() {
    if (this.#cause !== undefined) throw failure("LostError", this.#cause);
  }
}

/**
 * Things that graphs share, such as packed weights, counted by key.
 * @template T
 */
export class Shared {
  /** @type {Map<string, {value: T, users: number}>} */
  #entries = new Map();
  #free;

  /** @param {(value: T) => void} free */
  constructor(free) {
    this.#free = free;
  }

  /**
   * @param {string} key
   * @param {() => T} create
   * @param {(() => void)[]} cleanups Gains the function that gives this use back.
   */
  acquire(key, create, cleanups) {
    const entry = this.#entries.get(key) ?? { value: create(), users: 0 };
    this.#entries.set(key, entry);
    entry.users++;
    cleanups.push(() => {
      if (--entry.users) return;
      this.#entries.delete(key);
      this.#free(entry.value);
    });
    return entry.value;
  }
}

/**
 * A graph whose `release` runs the cleanups that `build` listed. So does a failed build.
 * @template Tensor
 * @param {(cleanups: (() => void)[]) => Promise<Omit<Graph<Tensor>, "release">>} build
 * @returns {Promise<Graph<Tensor>>}
 */
export async function releasable(build) {
  /** @type {(() => void)[]} */
  const cleanups = [];
  const release = () => {
    for (const cleanup of cleanups.splice(0)) cleanup();
  };
  try {
    return { ...(await build(cleanups)), release };
  } catch (error) {
    release();
    throw error;
  }
}

/**
 * `Promise.all`, except that it fails only when all have settled, so that nothing is still being
 * written when the caller cleans up.
 * @template T
 * @param {Promise<T>[]} promises
 */
export async function allFinished(promises) {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
