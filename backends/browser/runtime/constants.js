// An export's constants: most are downloaded, and the rest are computed from those, exactly as
// nnapi/_compiler/recipe.py does.

import { floatToHalf, halfToFloat, roundEven } from "./float16.js";
import { pack, viewAs } from "./packing.js";
import { ARRAYS } from "./tensors.js";

/** @import { DataType } from "./api.js" */
/** @import { Packing } from "./packing.js" */
/** @import { Bytes, ConstantReader } from "./runner.js" */

/**
 * @typedef {object} Recipe
 * @property {[packing: Packing, dataType: DataType][]} loads
 * @property {[op: string, type: DataType, operands: number[], value: any][]} code Empty for a copy.
 * @property {DataType} dataType
 */

/** @typedef {[block: number, offset: number, bytes: number] | Recipe} Source */
/** @typedef {Float32Array | Int32Array | Uint32Array} Values */
/** @typedef {(a: number, b: number, c: number) => number} Operation */

const AT_ONCE = 1 << 12; // elements, so that the values of all instructions stay in the cache

/** @type {Record<string, Operation>} Rounding these from float64 gives float32's own result. */
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  sqrt: Math.sqrt,
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  cast: (a) => a,
  eq: (a, b) => Number(a === b),
  ne: (a, b) => Number(a !== b),
  lt: (a, b) => Number(a < b),
  le: (a, b) => Number(a <= b),
  select: (a, b, c) => (a ? b : c),
};

/** @type {Record<string, Operation>} */
const NARROWINGS = {
  float16: (a) => halfToFloat(floatToHalf(a)),
  int8: (a) => (a << 24) >> 24,
  uint8: (a) => a & 255,
};

/** @type {Float32Array | undefined} */
let halves;

/** @param {Record<number, Source>} sources @param {Promise<Bytes>[]} blocks */
export function constantReader(sources, blocks) {
  /** @type {ConstantReader} */
  const constant = async (id) => {
    const source = sources[id];
    if (!Array.isArray(source)) return evaluate(source, constant);
    const [block, offset, bytes] = source;
    return (await blocks[block]).subarray(offset, offset + bytes);
  };
  return constant;
}

/** @param {Recipe} recipe @param {ConstantReader} constant @returns {Promise<Uint8Array>} */
async function evaluate({ loads, code, dataType }, constant) {
  const loaded = await Promise.all(
    loads.map(([packing]) => pack(packing, constant, () => new Uint8Array(packing.bytes))),
  );
  if (!code.length) return loaded[0];
  const arrays = loads.map(([, type], i) => viewAs(arrayOf(type), loaded[i]));
  const result = new (arrayOf(dataType))(arrays[0].length);
  /** @type {Values[]} */
  const values = code.map(([, type]) => new ARRAYS[type](AT_ONCE));
  for (let first = 0; first < result.length; first += AT_ONCE) {
    const end = Math.min(first + AT_ONCE, result.length);
    for (const [index, [op, type, operands, value]] of code.entries()) {
      const target = values[index];
      if (op === "literal") target.fill(Number(value));
      else if (op === "load") widen(arrays[value].subarray(first, end), loads[value][1], target);
      else apply(operationOf(op, type, value), target, ...operands.map((i) => values[i]));
    }
    const last = values[code.length - 1].subarray(0, end - first);
    result.set(dataType === "float16" ? Uint16Array.from(last, floatToHalf) : last, first);
  }
  return new Uint8Array(result.buffer);
}

/** @param {DataType} dataType */
const arrayOf = (dataType) => (dataType === "float16" ? Uint16Array : ARRAYS[dataType]);

/** @param {Uint16Array} elements @param {DataType} dataType @param {Values} target */
function widen(elements, dataType, target) {
  if (dataType !== "float16") return target.set(elements);
  halves ??= Float32Array.from({ length: 1 << 16 }, (_, bits) => halfToFloat(bits));
  for (let i = 0; i < elements.length; i++) target[i] = halves[elements[i]];
}

/** @param {string} op @param {DataType} type @param {any} value @returns {Operation} */
function operationOf(op, type, value) {
  if (op === "mul" && type !== "float32") return Math.imul;
  if (op === "narrow") return NARROWINGS[value];
  if (op !== "quantize") return OPERATIONS[op];
  const [low, high] = value;
  return (x, scale, zeroPoint) =>
    Math.min(Math.max((roundEven(Math.fround(x / scale)) || 0) + zeroPoint, low), high);
}

/** @param {Operation} operation @param {Values} target @param {Values[]} operands */
function apply(operation, target, ...operands) {
  const [a, b = a, c = a] = operands;
  for (let i = 0; i < target.length; i++) target[i] = operation(a[i], b[i], c[i]);
}
