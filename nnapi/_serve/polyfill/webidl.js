// What Web IDL does before a method's own steps: it converts arguments, and checks who `this` is.
// Whether the converted values are valid is for Python to say.

/**
 * The private state of one interface's objects.
 * @template State
 */
export class Slots {
  /** @type {WeakMap<object, State>} */
  #states = new WeakMap();
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /** @template {object} T @param {T} object @param {State} state */
  attach(object, state) {
    this.#states.set(object, state);
    return object;
  }

  /** @param {any} object */
  of = (object) => {
    const state = this.#states.get(object);
    if (!state) throw new TypeError(`expected an ${this.#name}`);
    return state;
  };
}

/** @returns {never} */
export function illegalConstructor() {
  throw new TypeError("Illegal constructor");
}

/** @param {any} value */
export const toText = (value) => `${value}`.replace(/\p{Surrogate}/gu, "\ufffd");

/** @param {any} value */
export function toInteger(value) {
  const number = +value;
  if (!Number.isFinite(number)) throw new TypeError(`expected an integer, got ${number}`);
  return Math.trunc(number);
}

/** As text, since JSON lacks NaN, the infinities and -0. @param {any} value */
export function toDouble(value) {
  const number = +value;
  return Object.is(number, -0) ? "-0" : String(number);
}

/** @param {any} value */
export const toMLNumber = (value) => (typeof value === "bigint" ? `${value}n` : toDouble(value));

/** @param {any} value */
export const isSequence = (value) => Object(value) === value && Symbol.iterator in value;

/** @template T @param {any} value @param {(item: any) => T} convert */
export function toSequence(value, convert) {
  if (!isSequence(value)) throw new TypeError("expected a sequence");
  return Array.from(value, (item) => convert(item));
}

/** @param {any} value @returns {Record<string, any>} */
export function toDictionary(value) {
  if (value === undefined || value === null) return {};
  if (Object(value) !== value) throw new TypeError("expected a dictionary of options");
  return value;
}

/** @template T @param {any} value @param {(item: any) => T} convert @returns {Record<string, T>} */
export function toRecord(value, convert) {
  if (Object(value) !== value) throw new TypeError("expected an object of names and values");
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [toText(key), convert(it)]));
}

/** @param {any} value @returns {{dataType: string, shape: readonly number[]}} */
export function toDescriptor(value) {
  const { dataType, shape } = toDictionary(value);
  if (dataType === undefined || shape === undefined) {
    throw new TypeError("a descriptor needs a dataType and a shape");
  }
  return { dataType: toText(dataType), shape: Object.freeze(toSequence(shape, toInteger)) };
}

/**
 * The bytes of a buffer or a view, which are not copied, and the name of the view's class.
 * @param {any} value
 */
export function toBufferSource(value) {
  const name = Object.prototype.toString.call(value).slice("[object ".length, -1); // of any realm
  if (ArrayBuffer.isView(value)) {
    return { bytes: new Uint8Array(value.buffer, value.byteOffset, value.byteLength), view: name };
  }
  if (!name.endsWith("ArrayBuffer")) throw new TypeError("expected a buffer or a typed array");
  return { bytes: new Uint8Array(value), view: null };
}

/** Makes a class a global, with the properties that a browser's own would have. @param {Function} it */
export function expose(it) {
  for (const member of Object.getOwnPropertyNames(it.prototype)) {
    Object.defineProperty(it.prototype, member, { enumerable: member !== "constructor" });
  }
  Object.defineProperty(it.prototype, Symbol.toStringTag, { value: it.name, configurable: true });
  Object.defineProperty(globalThis, it.name, { value: it, writable: true, configurable: true });
}
