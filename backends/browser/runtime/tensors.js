// Checks what a caller gives to `run`, and converts between the model's types and the plan's.

/** @import { DataType, Input, Output } from "./api.js" */
/** @import { Bound, Size } from "./manifest.js" */
/** @import { Bytes } from "./runner.js" */

/** @type {Record<DataType, any>} */
export const ARRAYS = {
  float32: Float32Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float64: Float64Array,
  bfloat16: Float32Array,
  int4: Uint8Array,
  uint4: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
};

/** @type {Partial<Record<DataType, string>>} */
const SAME_BYTES = { float16: "Uint16Array", uint8: "Uint8ClampedArray" };

const quoted = JSON.stringify;

/** @param {readonly number[]} shape */
export const elementCount = (shape) => shape.reduce((count, size) => count * size, 1);

/**
 * The index of the size that takes these inputs, and copies of them for its plan.
 * @param {Size[]} sizes
 * @param {Record<string, Input>} inputs
 */
export function prepareInputs(sizes, inputs) {
  checkNames(sizes[0].inputs, inputs);
  for (const { name, dataType } of sizes[0].inputs) checkTensor(name, dataType, inputs[name]);
  const index = sizes.findIndex((size) =>
    size.inputs.every(({ name, shape }) => shape.join() === inputs[name].shape.join()),
  );
  if (index < 0) throw noSuchSize(sizes, inputs);
  const { fed, bounds } = sizes[index];
  for (const bound of bounds) {
    if (Object.hasOwn(inputs, bound.tensor)) checkIndices(bound, inputs[bound.tensor].data);
  }
  return { index, data: fed.map(([name, storedAs]) => copyAs(storedAs, inputs[name].data)) };
}

/**
 * @param {Size} size
 * @param {Bytes[]} results Of its plan.
 * @returns {Record<string, Output>}
 */
export function finishOutputs({ computed, outputs, bounds }, results) {
  const arrays = new Map(
    computed.map(([name, storedAs], i) => [name, new ARRAYS[storedAs](results[i].buffer)]),
  );
  for (const bound of bounds) checkIndices(bound, arrays.get(bound.tensor) ?? []);
  return Object.fromEntries(
    outputs.map(({ name, shape, dataType }) => {
      const array = arrays.get(name) ?? []; // a plan leaves out what is empty
      const data = array instanceof ARRAYS[dataType] ? array : new ARRAYS[dataType](array);
      return [name, { data, shape: [...shape], dataType }];
    }),
  );
}

/** @param {{name: string}[]} wanted @param {unknown} inputs */
export function checkNames(wanted, inputs) {
  const names = wanted.map(({ name }) => name);
  const expected = `the model takes ${names.map((name) => quoted(name)).join(", ") || "none"}`;
  if (kindOf(inputs) !== "Object") {
    throw new TypeError(`expected an object of inputs by name, got ${kindOf(inputs)}; ${expected}`);
  }
  const given = Object.keys(/** @type {object} */ (inputs));
  const unknown = given.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new TypeError(`unknown input ${quoted(unknown)}; ${expected}`);
  const missing = names.find((name) => !given.includes(name));
  if (missing !== undefined) throw new TypeError(`missing input ${quoted(missing)}; ${expected}`);
}

/** @param {string} name @param {DataType} dataType @param {any} tensor */
export function checkTensor(name, dataType, tensor) {
  const wrong = (/** @type {string} */ why) => new TypeError(`input ${quoted(name)}: ${why}`);
  const { data, shape } = tensor ?? {};
  if (data === undefined) throw wrong(`expected { data, shape }, got ${kindOf(tensor)}`);
  const arrayName = ARRAYS[dataType].name;
  if (![arrayName, SAME_BYTES[dataType]].includes(kindOf(data))) {
    throw wrong(`${dataType} data must be in a ${arrayName}, got ${kindOf(data)}`);
  }
  if (!Array.isArray(shape) || !shape.every((size) => Number.isInteger(size) && size >= 0)) {
    throw wrong("its shape must be an array of whole numbers");
  }
  const count = Math.ceil(elementCount(shape) / (dataType.endsWith("int4") ? 2 : 1));
  if (data.length !== count) {
    throw wrong(
      `the shape [${shape.join(", ")}] needs data of length ${count}, got ${data.length}`,
    );
  }
  if (dataType === "bool" && data.some((/** @type {number} */ value) => value > 1)) {
    throw wrong("bool data must be zeros and ones");
  }
}

/** Unlike `instanceof`, it holds for what another frame made. @param {unknown} value */
function kindOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** @param {Size[]} sizes @param {Record<string, Input>} inputs */
function noSuchSize(sizes, inputs) {
  /** @param {{name: string, shape: readonly number[]}[]} tensors */
  const list = (tensors) =>
    tensors.map(({ name, shape }) => `${quoted(name)} [${shape.join(", ")}]`).join(", ");
  const given = sizes[0].inputs.map(({ name }) => ({ name, shape: inputs[name].shape }));
  const available = sizes.map((size) => `\n  ${list(size.inputs)}`).join("");
  return new TypeError(`the model was not exported for ${list(given)}. It takes:${available}`);
}

/**
 * A plan clamps an index that is out of range, where ONNX makes it an error.
 * @param {Bound} bound @param {ArrayLike<number | bigint>} indices
 */
export function checkIndices({ sizes, fromEnd, node }, indices) {
  for (let i = 0; i < indices.length; i++) {
    const [index, size] = [indices[i], sizes[i % sizes.length]];
    if (index >= size || index < (fromEnd ? -size : 0)) {
      throw new TypeError(
        `${node} is given the index ${index}, out of range for an axis of size ${size}`,
      );
    }
  }
}

/** @param {DataType} storedAs @param {Input["data"]} data @returns {Bytes} */
function copyAs(storedAs, data) {
  const Stored = ARRAYS[storedAs];
  return data.BYTES_PER_ELEMENT === Stored.BYTES_PER_ELEMENT
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice()
    : new Uint8Array(new Stored(data).buffer);
}
