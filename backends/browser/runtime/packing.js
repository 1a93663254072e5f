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
const MIXED_AT_ONCE = 512; // columns, so that their terms stay in the first cache

/**
 * Waits for the packing's constants, and then writes every byte of the target.
 * @param {Packing} packing
 * @param {ConstantReader} constant
 * @param {() => Uint8Array} getTarget Called late, since memory may grow in the meantime.
 */
export async function pack({ bytes, copies, hasGaps, mix }, constant, getTarget) {
  const ids = [...new Set(copies.map((copy) => copy.constant))];
  const sources = await Promise.all(ids.map((id) => constant(id)));
  const target = getTarget().subarray(0, bytes);
  const filled = mix ? new Uint8Array((bytes / mix.length) * mix[0].length) : target;
  if (hasGaps) filled.fill(0);
  for (const copy of copies) makeCopy(copy, sources[ids.indexOf(copy.constant)], filled);
  if (mix) multiply(mix, viewAs(Float32Array, filled), viewAs(Float32Array, target));
  return target;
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
  const isBulk = readStep === 1 && writeStep === 1 && count >= SHORTEST_BULK_ROW;

  /** @param {number} axis @param {number} read @param {number} write */
  function walk(axis, read, write) {
    const [size, readStride, writeStride] = [shape[axis], from[axis], to[axis]];
    for (let i = 0; i < size; i++, read += readStride, write += writeStride) {
      if (axis < last - 1) walk(axis + 1, read, write);
      else if (scale !== undefined) {
        scaleRow(source, read, readStep, target, write, writeStep, count, scale);
      } else if (isBulk) target.set(source.subarray(read, read + count), write);
      else copyRow(source, read, readStep, target, write, writeStep, count);
    }
  }
  walk(0, from[last + 1], to[last + 1]);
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

/**
 * `product = matrix @ terms`. Winograd's matrices are mostly zeros, so a row lists only its other
 * entries, and is summed three of them at a time.
 * @param {number[][]} matrix @param {Float32Array} terms @param {Float32Array} product
 */
function multiply(matrix, terms, product) {
  const columns = product.length / matrix.length;
  const rows = matrix.map((row) => {
    const entries = row.flatMap((factor, term) => (factor ? [{ factor, at: term * columns }] : []));
    while (entries.length % 3) entries.push({ factor: 0, at: entries[0].at });
    return entries;
  });
  product.fill(0);
  for (let first = 0; first < columns; first += MIXED_AT_ONCE) {
    const end = Math.min(first + MIXED_AT_ONCE, columns);
    rows.forEach((row, index) => {
      for (let i = 0; i < row.length; i += 3) {
        addThree(product, index * columns, terms, row[i], row[i + 1], row[i + 2], first, end);
      }
    });
  }
}

/** @typedef {{factor: number, at: number}} Entry */

/**
 * @param {Float32Array} sums @param {number} at @param {Float32Array} terms
 * @param {Entry} a @param {Entry} b @param {Entry} c @param {number} first @param {number} end
 */
function addThree(sums, at, terms, a, b, c, first, end) {
  const { factor: x, at: xAt } = a;
  const { factor: y, at: yAt } = b;
  const { factor: z, at: zAt } = c;
  for (let i = first; i < end; i++) {
    sums[at + i] += x * terms[xAt + i] + y * terms[yAt + i] + z * terms[zAt + i];
  }
}
