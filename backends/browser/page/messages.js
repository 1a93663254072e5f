// What travels between a page and Python: JSON, and buffers as bytes. _messages.py has the format.

/** @typedef {{body: any, buffers: Uint8Array<ArrayBuffer>[]}} Message */

/** @param {number} offset */
const aligned = (offset) => Math.ceil(offset / 8) * 8;

/** @param {Message} message */
export function encode({ body, buffers }) {
  const text = new TextEncoder().encode(JSON.stringify([body, buffers.map((it) => it.length)]));
  let end = 4 + text.length;
  const data = new Uint8Array(buffers.reduce((sum, it) => aligned(sum) + it.length, end));
  new DataView(data.buffer).setUint32(0, text.length, true);
  data.set(text, 4);
  for (const buffer of buffers) {
    data.set(buffer, aligned(end));
    end = aligned(end) + buffer.length;
  }
  return data;
}

/**
 * @param {ArrayBuffer} data
 * @returns {Message} whose buffers are views of the data
 */
export function decode(data) {
  const length = new DataView(data).getUint32(0, true);
  const [body, sizes] = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length)));
  let end = 4 + length;
  const buffers = sizes.map((/** @type {number} */ size) => {
    end = aligned(end) + size;
    return new Uint8Array(data, end - size, size);
  });
  return { body, buffers };
}
