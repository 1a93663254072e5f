// Runs that follow each other, with some outputs kept on the device as inputs. It is in the worker.

import { admit, refitted, tabulate } from "./stream-sizes.js";
import { ARRAYS, checkIndices, checkNames, checkTensor, elementCount } from "./tensors.js";

/** @import { Input, Output } from "./api.js" */
/** @import { StoredTensor, StreamSize } from "./manifest.js" */
/** @import { Graph, Runner } from "./runner.js" */
/** @import { Evaluate } from "./stream-sizes.js" */

/** @typedef {{size: StreamSize, graph: Graph<unknown>, isInPlace?: boolean}} Plan */
/** @typedef {{data: any, shape: readonly number[]}} HostTensor */

export class Stream {
  /** @type {Map<string, number[]>} Of the carried inputs, after the first step. */
  #shapes = new Map();
  /** @type {Map<string, unknown>} The state and the buffers of a step, by role, name and shape. */
  #tensors = new Map();
  #steps = 0; // unless a plan works in place, the state moves between two tensors
  #runner;
  #plans;
  #carry;
  #capacity;

  /**
   * @param {Runner<unknown, unknown>} runner @param {Plan[]} plans Smallest first.
   * @param {Record<string, string>} carry @param {number} capacity
   */
  constructor(runner, plans, carry, capacity) {
    this.#runner = runner;
    this.#plans = plans;
    this.#carry = new Map(Object.entries(carry));
    this.#capacity = capacity;
  }

  /** If it fails, the state is as it was. @param {Record<string, Input>} inputs */
  async run(inputs) {
    const carried = new Set(this.#carry.values());
    const wanted = this.#plans[0].size.inputs.filter(({ name }) => !carried.has(name));
    checkNames(wanted, inputs);
    for (const { name, dataType } of wanted) checkTensor(name, dataType, inputs[name]);
    const { plan, evaluate } = this.#choose(inputs);
    const { size, graph, isInPlace } = plan;
    const shapes = this.#nextShapes(size, evaluate);

    /** @type {Map<string, HostTensor>} */
    const host = new Map(Object.entries(inputs));
    for (const table of size.tables ?? []) host.set(table.name, tabulate(table, evaluate));
    checkBounds(size, host, evaluate);
    const [now, next] = isInPlace ? [0, 0] : [this.#steps % 2, (this.#steps + 1) % 2];
    const sources = await Promise.all(
      size.fed.map(async ([name, storedAs, shape]) => {
        const given = host.get(name);
        const tensor = await this.#tensor(given ? "input" : now, [name, storedAs, shape]);
        const data = given && new Uint8Array(refitted(given, shape, storedAs).buffer);
        if (data) await this.#runner.write(tensor, data);
        return tensor;
      }),
    );
    const targets = await Promise.all(
      size.computed.map(([name, ...rest]) => {
        const fed = this.#carry.get(name);
        return this.#tensor(fed === undefined ? "output" : next, [fed ?? name, ...rest]);
      }),
    );
    await graph.run(sources, targets);

    const results = await this.#read(size, targets);
    checkBounds(size, results, evaluate);
    this.#shapes = shapes;
    this.#steps++;
    return this.#outputs(size, results, evaluate);
  }

  reset() {
    for (const tensor of this.#tensors.values()) this.#runner.release(tensor);
    this.#tensors.clear();
    this.#shapes.clear();
  }

  /** @param {Record<string, Input>} inputs */
  #choose(inputs) {
    const shapeOf = (/** @type {string} */ name) =>
      Object.hasOwn(inputs, name) ? inputs[name].shape : this.#shapes.get(name);
    for (const plan of this.#plans) {
      const evaluate = admit(plan.size, shapeOf);
      if (evaluate) return { plan, evaluate };
    }
    const given = Object.entries(inputs).map(([name, { shape }]) => [name, shape]);
    const listed = [...given, ...[...this.#shapes].slice(0, 1)]
      .map(([name, shape]) => `${JSON.stringify(name)} ${JSON.stringify(shape)}`)
      .join(", ");
    throw new TypeError(
      `the model was not exported for a step of ${listed}. A mask must cover the past and the ` +
        "new tokens, and a prompt that is longer than any exported size must go in parts",
    );
  }

  /** @param {StreamSize} size @param {Evaluate} evaluate */
  #nextShapes({ outputs }, evaluate) {
    const shapes = new Map();
    for (const { name, shape } of outputs.filter(({ name }) => this.#carry.has(name))) {
      const [length = 0] = evaluate(shape.filter((count) => typeof count !== "number"));
      if (length > this.#capacity) {
        const problem = `the step would make ${JSON.stringify(name)} ${length} long`;
        throw new RangeError(`${problem}, past the stream's capacity of ${this.#capacity}`);
      }
      shapes.set(this.#carry.get(name), evaluate(shape));
    }
    return shapes;
  }

  /** Zeros, when it is first asked for. @param {string | number} role @param {StoredTensor} stored */
  async #tensor(role, [name, dataType, shape]) {
    const key = JSON.stringify([role, name, shape]);
    if (!this.#tensors.has(key)) {
      const bytes = elementCount(shape) * ARRAYS[dataType].BYTES_PER_ELEMENT;
      this.#tensors.set(key, await this.#runner.allocate(bytes, { dataType, shape }));
    }
    return this.#tensors.get(key);
  }

  /** All that is not carried. @param {StreamSize} size @param {unknown[]} targets */
  async #read({ computed }, targets) {
    /** @type {Map<string, HostTensor>} */
    const results = new Map();
    const reads = computed.map(async ([name, storedAs, shape], i) => {
      if (this.#carry.has(name)) return;
      const { buffer } = await this.#runner.read(targets[i]);
      results.set(name, { data: new ARRAYS[storedAs](buffer), shape });
    });
    await Promise.all(reads);
    return results;
  }

  /**
   * @param {StreamSize} size @param {Map<string, HostTensor>} results @param {Evaluate} evaluate
   * @returns {Record<string, Output>}
   */
  #outputs({ outputs }, results, evaluate) {
    const shown = outputs.filter(({ name }) => !this.#carry.has(name));
    return Object.fromEntries(
      shown.map(({ name, shape: counts, dataType }) => {
        const shape = evaluate(counts);
        const result = results.get(name) ?? { data: [], shape }; // a plan leaves out what is empty
        return [name, { data: refitted(result, shape, dataType), shape, dataType }];
      }),
    );
  }
}

/** @param {StreamSize} size @param {Map<string, HostTensor>} tensors @param {Evaluate} evaluate */
function checkBounds({ bounds }, tensors, evaluate) {
  for (const { shape, sizes, ...bound } of bounds) {
    const tensor = tensors.get(bound.tensor);
    if (!tensor) continue;
    const numbers = { data: Array.from(tensor.data, Number), shape: tensor.shape };
    const valid = shape ? refitted(numbers, evaluate(shape), "float64") : numbers.data;
    checkIndices({ ...bound, sizes: evaluate(sizes) }, valid);
  }
}
