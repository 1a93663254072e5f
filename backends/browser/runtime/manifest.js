// What nnapi/_export says about a model. The generated model.js holds one of these.

/** @import { DataType, TensorInfo } from "./api.js" */

/**
 * @typedef {object} Piece One file.
 * @property {string} name Its path within the export.
 * @property {string} url
 * @property {number} bytes
 * @property {number} checksum
 */

/** @typedef {{pieces: Piece[], isDeflated: boolean}} Stored Bytes, in one file or several. */

/**
 * @typedef {object} Bound Element `i` of the tensor indexes an axis of `sizes[i % sizes.length]`.
 * @property {string} tensor
 * @property {number[]} sizes
 * @property {boolean} fromEnd Whether a negative index counts from the end.
 * @property {string} node
 */

/** @typedef {[name: string, storedAs: DataType, shape: number[]]} StoredTensor */

/**
 * @typedef {object} Size The model for one set of input shapes.
 * @property {TensorInfo[]} inputs
 * @property {TensorInfo[]} outputs
 * @property {StoredTensor[]} fed What the plan takes, in its order.
 * @property {StoredTensor[]} computed What it gives.
 * @property {Bound[]} bounds
 */

/** @typedef {number | [atoms: number[], coefficient: number][]} Count Or a sum of products. */
/** @typedef {{place: [input: string, axis: number], most: number}} Unknown */
/** @typedef {{name: string, function: string, shape: Count[], operands: Count[]}} Table */

/**
 * @typedef {object} StreamSize A `Size`, or a padded plan that serves many shapes.
 * @property {{name: string, shape: Count[] | null, dataType: DataType}[]} inputs
 * @property {{name: string, shape: Count[], dataType: DataType}[]} outputs
 * @property {StoredTensor[]} fed
 * @property {StoredTensor[]} computed
 * @property {(Omit<Bound, "sizes"> & {sizes: Count[], shape?: Count[]})[]} bounds
 * @property {(Unknown | {function: string, operands: Count[]})[]} [atoms]
 * @property {[relation: string, toZero: Count, answer: boolean][]} [guards] What the plan assumes.
 * @property {Table[]} [tables] Inputs that follow from the shapes.
 * @property {string[]} [appended] The outputs that a plan may write over their carried inputs.
 * @property {boolean} [isFirst] Of a merged decoder: whether it is for the first step or the rest.
 */

/**
 * @typedef {object} Manifest
 * @property {number} format
 * @property {Size[]} sizes
 * @property {{carry: Record<string, string>, capacity: number, sizes: StreamSize[]}} [stream]
 *   Of a decoder. Its plans follow those of the other sizes.
 * @property {Record<string, {plans?: Stored, refusal?: string}>} backends Best first.
 * @property {Record<string, Stored>} binaries By WASM variant.
 * @property {Stored[]} weights
 */

export const FORMAT = 1;
