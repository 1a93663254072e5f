// What nnapi/_export says about a model. The generated model.js holds one of these.

/** @import { DataType, TensorInfo } from "./api.js" */

/**
 * @typedef {object} Piece One file.
 * @property {string} name Its path within the export.
 * @property {string} url
 * @property {number} bytes
 * @property {number} crc32
 */

/** @typedef {{pieces: Piece[], isDeflated: boolean}} Stored Bytes, in one file or several. */

/**
 * @typedef {object} Bound Element `i` of the tensor indexes an axis of `sizes[i % sizes.length]`.
 * @property {string} tensor
 * @property {number[]} sizes
 * @property {boolean} fromEnd Whether a negative index counts from the end.
 * @property {string} node
 */

/**
 * @typedef {object} Size The model for one set of input shapes.
 * @property {TensorInfo[]} inputs
 * @property {TensorInfo[]} outputs
 * @property {[name: string, storedAs: DataType][]} fed What the plan takes, in its order.
 * @property {[name: string, storedAs: DataType][]} computed What it gives.
 * @property {Bound[]} bounds
 */

/**
 * @typedef {object} Manifest
 * @property {number} format
 * @property {Size[]} sizes
 * @property {Record<string, {plans?: Stored, refusal?: string}>} backends Best first.
 * @property {Record<string, Stored>} binaries By WASM variant.
 * @property {Stored[]} weights
 */

export const FORMAT = 1;
