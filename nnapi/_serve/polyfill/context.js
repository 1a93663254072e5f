// MLContext, and the graphs and tensors that it runs. Python's side is page_context.py.

import {
  illegalConstructor,
  Slots,
  toBufferSource,
  toDescriptor,
  toDictionary,
  toRecord,
  toText,
} from "./webidl.js";

/** @import { Connection } from "./connection.js" */

/** @typedef {{connection: Connection, context: number, id: number}} Handle */
/** @typedef {Handle & {owner: ContextState, isDestroyed: boolean}} Resource */
/** @typedef {Handle & {accelerated: boolean, limits: string, lost: Promise<object>}} ContextState */
/** @typedef {{dataType: string, shape: readonly number[]}} Descriptor */
/** @typedef {Descriptor & {readable: boolean, writable: boolean, constant: boolean}} TensorTraits */

/** @type {Slots<ContextState>} */
export const contexts = new Slots("MLContext");
/** @type {Slots<Resource & {traits: TensorTraits}>} */
export const tensors = new Slots("MLTensor");
/** @type {Slots<Resource>} */
export const graphs = new Slots("MLGraph");

/** @type {FinalizationRegistry<Handle>} */
const collected = new FinalizationRegistry(({ connection, context, id }) => {
  connection.onLoss.delete(id);
  connection.tell({ method: "forget", context, id });
});

/** Python frees its object once the page has dropped this. @template {Handle} T @param {T} state */
function tracked(state) {
  const { connection, context, id } = state;
  collected.register(state, { connection, context, id });
  return state;
}

/** A new id for a builder, graph or tensor, which keeps its context. @param {ContextState} owner */
export function newResource(owner) {
  const { connection, context } = owner;
  return tracked({ connection, context, id: connection.newId(), owner, isDestroyed: false });
}

/** @param {Resource} resource */
function destroyResource(resource) {
  const { connection, context, id, isDestroyed } = resource;
  if (!isDestroyed) connection.tell({ method: "destroy", context, id });
  resource.isDestroyed = true;
}

/** The id under which this context's Python knows it, if any. @param {Handle} user @param {Handle} it */
export const idFor = (user, it) => (it.connection === user.connection ? it.id : 0);

/**
 * Like `connection.request`, but rejects if the context is lost while it waits.
 * @param {Handle} handle
 * @param {{method: string} & Record<string, unknown>} call
 * @param {Uint8Array} [bytes]
 */
export async function requestOf({ connection, context }, call, bytes) {
  const reply = await connection.request({ ...call, context }, bytes);
  if (!connection.onLoss.has(context)) {
    throw new DOMException("the context was destroyed or lost", "InvalidStateError");
  }
  return reply;
}

/** @param {Connection} connection @param {any} options */
export async function createContextOn(connection, options) {
  const { powerPreference = "default", accelerated = true } = toDictionary(options);
  const id = connection.newId();
  const { result } = await connection.request({
    method: "createContext",
    context: id,
    powerPreference: toText(powerPreference),
    accelerated: Boolean(accelerated),
  });
  const found = { accelerated: result.accelerated, limits: JSON.stringify(result.limits) };
  const state = tracked({ connection, context: id, id, lost: lossOf(connection, id), ...found });
  return contexts.attach(Object.create(MLContext.prototype), state);
}

/** @param {Connection} connection @param {number} context @returns {Promise<object>} */
function lossOf({ onLoss }, context) {
  return new Promise((resolve) => {
    onLoss.set(context, (message) => {
      onLoss.delete(context);
      resolve({ message });
    });
  });
}

/**
 * @param {ContextState} owner
 * @param {TensorTraits} traits
 * @param {{bytes?: Uint8Array, view?: string | null}} [data]
 */
async function newTensor(owner, traits, { bytes, view } = {}) {
  const state = Object.assign(newResource(owner), { traits });
  const call = { method: "createTensor", id: state.id, arguments: { ...traits, view } };
  await requestOf(owner, call, bytes);
  return tensors.attach(Object.create(MLTensor.prototype), state);
}

/** @param {Handle} user @param {Resource & {traits: TensorTraits}} tensor */
const likenessOf = (user, tensor) => [tensor.owner === user, tensor.isDestroyed, tensor.traits];

export class MLContext {
  constructor() {
    illegalConstructor();
  }

  get accelerated() {
    return contexts.of(this).accelerated;
  }

  get lost() {
    try {
      return contexts.of(this).lost;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  opSupportLimits() {
    return JSON.parse(contexts.of(this).limits);
  }

  /** @param {any} descriptor */
  async createTensor(descriptor) {
    const { readable, writable } = toDictionary(descriptor);
    const access = { readable: Boolean(readable), writable: Boolean(writable), constant: false };
    return newTensor(contexts.of(this), { ...toDescriptor(descriptor), ...access });
  }

  /** @param {any} descriptor @param {any} inputData */
  async createConstantTensor(descriptor, inputData) {
    const traits = {
      ...toDescriptor(descriptor),
      readable: false,
      writable: false,
      constant: true,
    };
    return newTensor(contexts.of(this), traits, toBufferSource(inputData));
  }

  /** @param {any} tensor @param {any} inputData */
  writeTensor(tensor, inputData) {
    const [state, target] = [contexts.of(this), tensors.of(tensor)];
    const { bytes } = toBufferSource(inputData);
    const call = { method: "writeTensor", context: state.id, tensor: idFor(state, target) };
    state.connection.ask(call, { bytes, likeness: [likenessOf(state, target), bytes.length] });
  }

  /** @param {any} tensor @param {any[]} outputData */
  async readTensor(tensor, ...outputData) {
    const [state, source] = [contexts.of(this), tensors.of(tensor)];
    const target = outputData.length ? toBufferSource(outputData[0]).bytes : null;
    const call = {
      method: "readTensor",
      tensor: idFor(state, source),
      room: target?.length ?? null,
    };
    const { bytes } = await requestOf(state, call);
    if (source.isDestroyed) {
      throw new DOMException("the tensor was destroyed during the read", "InvalidStateError");
    }
    if (!target) return bytes.slice().buffer;
    target.set(bytes); // a TypeError, if its buffer has been detached since
  }

  /** @param {any} graph @param {any} inputs @param {any} outputs */
  dispatch(graph, inputs, outputs) {
    const [state, compiled] = [contexts.of(this), graphs.of(graph)];
    const named = [inputs, outputs].map((record) => toRecord(record, tensors.of));
    const [from, to] = named.map((record) => toRecord(record, (it) => idFor(state, it)));
    const call = { method: "dispatch", context: state.id, graph: idFor(state, compiled) };
    const bound = named.flatMap((record) => Object.values(record));
    const likeness = [
      [call.graph, compiled.isDestroyed, Object.keys(from), Object.keys(to)],
      bound.map((it) => [likenessOf(state, it), bound.indexOf(it)]), // which shows repeats
    ];
    state.connection.ask({ ...call, inputs: from, outputs: to }, { likeness });
  }

  destroy() {
    const { connection, id } = contexts.of(this);
    connection.tell({ method: "destroy", context: id, id });
    connection.onLoss.get(id)?.("the context was destroyed");
  }
}

export class MLGraph {
  constructor() {
    illegalConstructor();
  }

  destroy() {
    destroyResource(graphs.of(this));
  }
}

export class MLTensor {
  constructor() {
    illegalConstructor();
  }

  get dataType() {
    return tensors.of(this).traits.dataType;
  }

  get shape() {
    return tensors.of(this).traits.shape;
  }

  get readable() {
    return tensors.of(this).traits.readable;
  }

  get writable() {
    return tensors.of(this).traits.writable;
  }

  get constant() {
    return tensors.of(this).traits.constant;
  }

  destroy() {
    destroyResource(tensors.of(this));
  }
}
