// Runs that follow each other, with some outputs kept on the device as inputs. It is in the worker.

import { admit, refitted, tabulate } from "./stream-sizes.js";
import { ARRAYS, checkIndices, checkNames, checkTensor, elementCount } from "./tensors.js";

/** @import { Input, Output } from "./api.js" */
/** @import { StoredTensor, StreamSize } from "./manifest.js" */
/** @import { Graph, Runner } from "./runner.js" */
/** @import { Evaluate } from "./stream-sizes.js" */

/** @typedef {{size: StreamSize, graph: Graph<unknown>, isInPlace?: boolean}} Plan */
/** @typedef {{data: any, shape: readonly number[]}} HostTensor */

/**
 * @typedef {object} Held A carried input, on the device.
 * @property {unknown} tensor
 * @property {readonly number[]} room The tensor's own shape.
 * @property {readonly number[]} shape That of its valid part.
 */

export class Stream {
  /** @type {Map<string, Held>} By input name. It is empty before the first step. */
  #state = new Map();
  /** @type {Map<string, unknown>} By side, name and shape. */
  #tensors = new Map();
  #runner;
  #plans;
  #carry;
  #wanted;
  #capacity;

  /**
   * @param {Runner<unknown, unknown>} runner @param {Plan[]} plans Smallest first.
   * @param {Record<string, string>} carry @param {number} capacity
   */
  constructor(runner, plans, carry, capacity) {
    this.#runner = runner;
    this.#plans = plans;
    this.#carry = new Map(Object.entries(carry));
    const carried = new Set(this.#carry.values());
    this.#wanted = plans[0].size.inputs.filter(({ name }) => !carried.has(name));
    this.#capacity = capacity;
  }

  /** If it fails, the state is as it was. @param {Record<string, Input>} inputs */
  async run(inputs) {
    checkNames(this.#wanted, inputs);
    for (const { name, dataType } of this.#wanted) checkTensor(name, dataType, inputs[name]);
    const { plan, evaluate } = this.#choose(inputs);
    const { size, graph } = plan;
    const shapes = this.#nextShapes(size, evaluate);

    /** @type {Map<string, HostTensor>} */
    const host = new Map(Object.entries(inputs));
    for (const table of size.tables ?? []) host.set(table.name, tabulate(table, evaluate));
    checkBounds(size, host, evaluate);
    const sources = await Promise.all(size.fed.map((it) => this.#source(it, host.get(it[0]))));
    const targets = await Promise.all(size.computed.map((it) => this.#target(plan, it)));
    await graph.run(sources, targets);

    const results = await this.#read(size, targets);
    checkBounds(size, results, evaluate);
    for (const [i, [output, , room]] of size.computed.entries()) {
      const name = this.#carry.get(output);
      if (name) this.#state.set(name, { tensor: targets[i], room, shape: shapes.get(name) });
    }
    return this.#outputs(size, results, evaluate);
  }

  reset() {
    for (const tensor of this.#tensors.values()) this.#runner.release(tensor);
    this.#tensors.clear();
    this.#state.clear();
  }

  /** @param {Record<string, Input>} inputs */
  #choose(inputs) {
    const shapeOf = (/** @type {string} */ name) =>
      Object.hasOwn(inputs, name) ? inputs[name].shape : this.#state.get(name)?.shape;
    const isFirst = this.#state.size === 0;
    for (const plan of this.#plans) {
      if ((plan.size.isFirst ?? isFirst) !== isFirst) continue;
      const evaluate = admit(plan.size, shapeOf);
      if (evaluate) return { plan, evaluate };
    }
    const listed = [...Object.entries(inputs), ...[...this.#state].slice(0, 1)]
      .map(([name, { shape }]) => `${JSON.stringify(name)} ${JSON.stringify(shape)}`)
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

  /** @param {StoredTensor} stored @param {HostTensor} [given] None for a carried input. */
  async #source(stored, given) {
    const [name, storedAs, room] = stored;
    const held = this.#state.get(name);
    if (held?.room.join() === room.join()) return held.tensor;
    const tensor = await this.#tensor(0, stored);
    // The first step of a merged decoder leaves its cache in a tensor with no room to grow.
    const contents = held ? await this.#validPart(held, storedAs) : given;
    const data = contents && new Uint8Array(refitted(contents, room, storedAs).buffer);
    if (data) await this.#runner.write(tensor, data);
    if (held) this.#state.set(name, { ...held, tensor, room });
    return tensor;
  }

  /** @param {Held} held @param {StoredTensor[1]} storedAs */
  async #validPart({ tensor, room, shape }, storedAs) {
    const data = new ARRAYS[storedAs]((await this.#runner.read(tensor)).buffer);
    return { data: refitted({ data, shape: room }, shape, storedAs), shape };
  }

  /**
   * Unless it is updated in place, a carried tensor goes back and forth between two sides.
   * @param {Plan} plan @param {StoredTensor} stored
   */
  async #target({ size, isInPlace }, stored) {
    const [output, storedAs, room] = stored;
    const name = this.#carry.get(output);
    if (!name) return this.#tensor(1, stored);
    const first = await this.#tensor(0, [name, storedAs, room]);
    const source = this.#state.get(name)?.tensor ?? (size.isFirst ? undefined : first);
    if (isInPlace && size.appended?.includes(output)) return source;
    return source === first ? this.#tensor(1, [name, storedAs, room]) : first;
  }

  /** Zeros, when it is first asked for. @param {0 | 1} side @param {StoredTensor} stored */
  async #tensor(side, [name, dataType, shape]) {
    const key = `${side} ${shape} ${name}`;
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
        const fits = result.data instanceof ARRAYS[dataType] && `${result.shape}` === `${shape}`;
        const data = fits ? result.data : refitted(result, shape, dataType);
        return [name, { data, shape, dataType }];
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
