// Puts constants into the layout that a kernel wants, as backends/_packing.py does with NumPy.

/** @import { ConstantReader } from "./runner.js" */

/**
 * @typedef {object} Copy A strided copy, which counts in units.
 * @property {any} constant The id of its source.
 * @property {1 | 2 | 4} unit In bytes.
 * @property {number[]} shape Of at least two axes.
 * @property {number[]} from The source's strides, and then its offset.
 * @property {number[]} to The same for the target.
 * @property {number} [scale] For float32.
 */

/**
 * @typedef {object} Packing
 * @property {number} bytes
 * @property {Copy[]} copies
 * @property {boolean} hasGaps Whether the copies leave elements that must be zero.
 * @property {number[][]} [mix] The result is this matrix times what the copies fill.
 */

/** @typedef {Uint8Array | Uint16Array | Int32Array | Float32Array} Units */

const UNITS = { 1: Uint8Array, 2: Uint16Array, 4: Int32Array };
const SHORTEST_BULK_ROW = 256; // below this, a loop beats the call to `set`

/**
 * Waits for the packing's constants, and then writes every byte of the target.
 * @param {Packing} packing One with no `mix`.
 * @param {ConstantReader} constant
 * @param {() => Uint8Array} getTarget Called late, since memory may grow in the meantime.
 */
export async function pack(packing, constant, getTarget) {
  const makeCopies = await copier(packing, constant);
  const target = getTarget().subarray(0, packing.bytes);
  makeCopies(target);
  return target;
}

/**
 * Waits for the packing's constants, and gives a function that makes its copies.
 * @param {Packing} packing @param {ConstantReader} constant
 */
export async function copier({ copies, hasGaps }, constant) {
  const ids = [...new Set(copies.map((copy) => copy.constant))];
  const sources = await Promise.all(ids.map((id) => constant(id)));
  return (/** @type {Uint8Array} */ target) => {
    if (hasGaps) target.fill(0);
    for (const copy of copies) makeCopy(copy, sources[ids.indexOf(copy.constant)], target);
  };
}

/**
 * @template T
 * @param {{new (buffer: any, offset: number, length: number): T, BYTES_PER_ELEMENT: number}} Type
 * @param {Uint8Array} bytes
 */
export function viewAs(Type, bytes) {
  return new Type(bytes.buffer, bytes.byteOffset, bytes.length / Type.BYTES_PER_ELEMENT);
}

/** @param {Copy} copy @param {Uint8Array} sourceBytes @param {Uint8Array} targetBytes */
function makeCopy({ unit, shape, from, to, scale }, sourceBytes, targetBytes) {
  /** @type {Parameters<typeof viewAs<Units>>[0]} */
  const Type = scale === undefined ? UNITS[unit] : Float32Array;
  const [source, target] = [viewAs(Type, sourceBytes), viewAs(Type, targetBytes)];
  const last = shape.length - 1;
  const [count, readStep, writeStep] = [shape[last], from[last], to[last]];
  const isDense = readStep === 1 && writeStep === 1 && scale === undefined;

  /** @param {number} axis @param {number} read @param {number} write */
  function walk(axis, read, write) {
    const [size, readStride, writeStride] = [shape[axis], from[axis], to[axis]];
    if (axis === last - 1 && isDense && count === 8) {
      return copyEights(source, read, readStride, target, write, writeStride, size);
    }
    for (let i = 0; i < size; i++, read += readStride, write += writeStride) {
      if (axis < last - 1) walk(axis + 1, read, write);
      else if (scale !== undefined) {
        scaleRow(source, read, readStep, target, write, writeStep, count, scale);
      } else if (isDense && count >= SHORTEST_BULK_ROW) {
        target.set(source.subarray(read, read + count), write);
      } else copyRow(source, read, readStep, target, write, writeStep, count);
    }
  }
  walk(0, from[last + 1], to[last + 1]);
}

/**
 * Rows of eight units, as nearly all of a WASM model's weights are moved.
 * @param {Units} source @param {number} read @param {number} readStride
 * @param {Units} target @param {number} write @param {number} writeStride
 * @param {number} rows
 */
function copyEights(source, read, readStride, target, write, writeStride, rows) {
  for (; rows > 0; rows--, read += readStride, write += writeStride) {
    target[write] = source[read];
    target[write + 1] = source[read + 1];
    target[write + 2] = source[read + 2];
    target[write + 3] = source[read + 3];
    target[write + 4] = source[read + 4];
    target[write + 5] = source[read + 5];
    target[write + 6] = source[read + 6];
    target[write + 7] = source[read + 7];
  }
}

/**
 * @param {Units} source @param {number} read @param {number} readStep
 * @param {Units} target @param {number} write @param {number} writeStep
 * @param {number} count
 */
function copyRow(source, read, readStep, target, write, writeStep, count) {
  for (; count > 0; count--, read += readStep, write += writeStep) target[write] = source[read];
}

/**
 * @param {Units} source @param {number} read @param {number} readStep
 * @param {Units} target @param {number} write @param {number} writeStep
 * @param {number} count @param {number} scale
 */
function scaleRow(source, read, readStep, target, write, writeStep, count, scale) {
  for (; count > 0; count--, read += readStep, write += writeStep) {
    target[write] = source[read] * scale;
  }
}
