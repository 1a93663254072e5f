// The page's side of _page.py.

import { decode, encode } from "./messages.js";

/** @typedef {(body: any, buffers: Uint8Array<ArrayBuffer>[]) => Promise<Partial<Message> | void>} Method */
/** @typedef {import("./messages.js").Message} Message */

/**
 * Answers Python's calls one at a time, in order.
 * @param {Record<string, Method>} methods
 * @returns {{closed: Promise<unknown>, leave: (cause: string) => void}}
 */
export function answerCalls(methods) {
  const socket = new WebSocket(new URL("../socket", import.meta.url).href.replace("http", "ws"));
  socket.binaryType = "arraybuffer";

  /** @param {Message} call */
  async function answer({ body: { id, method, argument }, buffers }) {
    try {
      const result = (await methods[method](argument, buffers)) ?? {};
      socket.send(encode({ body: { id, result: result.body }, buffers: result.buffers ?? [] }));
    } catch (thrown) {
      const { name = "Error", message = String(thrown) } = Object(thrown);
      socket.send(encode({ body: { id, error: { name, message } }, buffers: [] }));
    }
  }

  let earlier = Promise.resolve();
  socket.onmessage = ({ data }) => {
    earlier = earlier.then(() => answer(decode(data)));
  };
  return {
    closed: new Promise((resolve) => socket.addEventListener("close", resolve)),
    leave: (cause) => socket.send(cause),
  };
}
