// The sizes of a padded plan, which follow from the shapes of one step. See nnapi/_onnx/sizes.py.

import { ARRAYS, elementCount } from "./tensors.js";

/** @import { DataType } from "./api.js" */
/** @import { Count, StreamSize, Table } from "./manifest.js" */

/** @type {Record<string, (a: number, b: number) => number>} */
const FUNCTIONS = {
  floordiv: (a, b) => Math.floor(a / b),
  max: Math.max,
  min: Math.min,
  mod: (a, b) => a - Math.floor(a / b) * b,
};

/** @type {Record<string, number[]>} The signs for which each relation to 0 holds. */
const SIGNS = { eq: [0], ne: [-1, 1], lt: [-1], le: [-1, 0], gt: [1], ge: [0, 1] };

/** @type {Record<string, (operands: number[], index: number) => number>} */
const TABLES = {
  below: ([, size], index) => Number(index < size),
  listed: (operands, index) => operands[index],
  stepping: ([start, , step = 1], index) => start + step * index,
};

/** @typedef {(counts: Count[]) => number[]} Evaluate */

/**
 * How to evaluate the plan's sizes, if it is right for these shapes.
 * @param {StreamSize} size
 * @param {(name: string) => readonly number[] | undefined} shapeOf None for a state yet to start.
 * @returns {Evaluate | undefined}
 */
export function admit({ inputs, atoms = [], guards = [] }, shapeOf) {
  /** @type {number[]} */
  const values = [];
  /** @param {Count} count */
  const value = (count) =>
    typeof count === "number"
      ? count
      : count.reduce((sum, [factors, by]) => sum + by * elementCount(factors.map(valueAt)), 0);
  const valueAt = (/** @type {number} */ atom) => values[atom];
  for (const atom of atoms) {
    if ("place" in atom) {
      const given = shapeOf(atom.place[0])?.[atom.place[1]] ?? 0;
      if (given > atom.most) return undefined;
      values.push(given);
    } else {
      values.push(FUNCTIONS[atom.function](value(atom.operands[0]), value(atom.operands[1])));
    }
  }
  const fits = inputs.every(({ name, shape }) => {
    const given = shapeOf(name);
    return !shape || !given || shape.map(value).join() === given.join();
  });
  const holds = guards.every(
    ([relation, count, answer]) => SIGNS[relation].includes(Math.sign(value(count))) === answer,
  );
  return fits && holds ? (counts) => counts.map(value) : undefined;
}

/** @param {Table} table @param {Evaluate} evaluate */
export function tabulate(table, evaluate) {
  const [shape, operands] = [evaluate(table.shape), evaluate(table.operands)];
  const element = TABLES[table.function];
  const data = Array.from({ length: elementCount(shape) }, (_, i) => element(operands, i));
  return { data, shape };
}

/**
 * A copy in another shape and type, with each axis cut short or padded with zeros at its end.
 * @param {{data: any, shape: readonly number[]}} tensor
 * @param {readonly number[]} shape @param {DataType} dataType
 */
export function refitted({ data, shape: old }, shape, dataType) {
  const result = new ARRAYS[dataType](elementCount(shape));
  let source = data;
  if (Array.isArray(data) && dataType.endsWith("int64")) source = data.map(BigInt);
  else if (data.BYTES_PER_ELEMENT === result.BYTES_PER_ELEMENT) {
    source = new ARRAYS[dataType](data.buffer, data.byteOffset, data.length); // float16 as bits
  }
  /** @param {number} axis @param {number} from @param {number} to */
  function copy(axis, from, to) {
    const kept = axis < shape.length ? Math.min(old[axis], shape[axis]) : 1;
    const [oldStride, stride] = [old, shape].map((it) => elementCount(it.slice(axis + 1)));
    if (old.slice(axis + 1).join() === shape.slice(axis + 1).join()) {
      const end = from + kept * stride;
      result.set(source.subarray?.(from, end) ?? source.slice(from, end), to);
    } else {
      for (let i = 0; i < kept; i++) copy(axis + 1, from + i * oldStride, to + i * stride);
    }
  }
  copy(0, 0, 0);
  return result;
}
