// Carries calls to Python in order, waiting for them or not. Its side is session.py.

import { decode, encode } from "../../backends/browser/page/messages.js";

/**
 * @typedef {object} Transport
 * @property {(request: Uint8Array<ArrayBuffer>) => void} send Its replies come to `onMessage`.
 * @property {(request: Uint8Array<ArrayBuffer>) => string} sendAndWait Gives the last reply.
 * @property {(isWaiting: boolean) => void} keepAlive
 */

/**
 * @callback Connect
 * @param {string} url
 * @param {(data: ArrayBuffer) => void} onMessage
 * @param {() => void} onClose
 * @returns {Promise<Transport>}
 */

/** @typedef {{method: string, context: number} & Record<string, unknown>} Call */
/** @typedef {{number: number, context: number, result?: any, error?: Failure, loss?: string}} Reply */
/** @typedef {{name: string, message: string}} Failure */

const NO_BYTES = new Uint8Array();
const MOST_UNANSWERED_BYTES = 2 ** 25; // past which a caller waits, so that a request stays small
const MOST_VERDICTS = 10_000;
const SERVER_GONE = { name: "InvalidStateError", message: "the connection to nnapi has closed" };

/** @param {Failure} failure */
const toError = ({ name, message }) =>
  name === "TypeError" ? new TypeError(message) : new DOMException(message, name);

export class Connection {
  /** Told of a loss, by the id of the context. @type {Map<number, (message: string) => void>} */
  onLoss = new Map();
  isClosed = false;

  #transport = /** @type {Transport} */ ({});
  #lastId = 0;
  #lastNumber = 0;
  #lastSent = 0;
  /** @type {{call: Call & {number: number}, bytes: Uint8Array<ArrayBuffer>}[]} */
  #unanswered = [];
  #unansweredBytes = 0;
  /** @type {Map<number, (reply: Partial<Reply>, bytes?: Uint8Array) => void>} */
  #promised = new Map();
  /** What Python said of calls that it accepted. @type {Map<string, any>} */
  #verdicts = new Map();

  /** @param {string} url @param {Connect} connect */
  static async open(url, connect) {
    const connection = new Connection();
    const onMessage = (/** @type {ArrayBuffer} */ data) => {
      const { body, buffers } = decode(data);
      connection.#receive(body, buffers[0]);
    };
    try {
      connection.#transport = await connect(url, onMessage, () => connection.#close());
    } catch {
      const causes = "it has stopped, has too many pages, or needs --allow-origin for this one";
      throw new DOMException(`nnapi serve cannot be reached: ${causes}`, "NotSupportedError");
    }
    return connection;
  }

  newId() {
    return ++this.#lastId;
  }

  /**
   * Gives the call's result or throws its error, which takes a round trip.
   *
   * `likeness` is everything that Python's verdict depends on. A call like one that it has
   * accepted gets the same result with no wait: so do a model's repeated layers, and a loop's
   * writes and dispatches.
   *
   * @param {Call} call
   * @param {{bytes?: Uint8Array, likeness?: unknown[]}} [details]
   */
  ask(call, { bytes = NO_BYTES, likeness } = {}) {
    if (this.isClosed) throw toError(SERVER_GONE);
    const key = likeness && JSON.stringify([call.method, call.context, likeness]);
    const isSmall = this.#unansweredBytes + bytes.length < MOST_UNANSWERED_BYTES;
    if (key && isSmall && this.#verdicts.has(key) && this.onLoss.has(call.context)) {
      this.tell(call, bytes);
      return this.#verdicts.get(key);
    }
    this.#queue({ ...call, wantsReply: true }, bytes);
    const request = this.#request(0);
    /** @type {Reply} */
    let reply;
    try {
      reply = JSON.parse(this.#transport.sendAndWait(request));
    } catch {
      this.#close();
      throw toError(SERVER_GONE);
    }
    this.#receive(reply);
    if (reply.error) throw toError(reply.error);
    if (this.#verdicts.size >= MOST_VERDICTS) this.#verdicts.clear();
    if (key) this.#verdicts.set(key, reply.result);
    return reply.result;
  }

  /**
   * @param {Call} call
   * @param {Uint8Array} [bytes]
   * @returns {Promise<{result: any, bytes: Uint8Array}>}
   */
  request(call, bytes) {
    return new Promise((resolve, reject) => {
      if (this.isClosed) throw toError(SERVER_GONE);
      this.tell({ ...call, wantsReply: true }, bytes);
      this.#promised.set(this.#lastNumber, ({ result, error }, bytes = NO_BYTES) =>
        error ? reject(toError(error)) : resolve({ result, bytes }),
      );
      this.#transport.keepAlive(true);
    });
  }

  /**
   * Sends the call with the others of this task. If it fails, its context is lost.
   * @param {Call} call
   * @param {Uint8Array} [bytes]
   */
  tell(call, bytes = NO_BYTES) {
    if (this.isClosed) return;
    if (this.#lastSent === this.#lastNumber) queueMicrotask(() => this.#flush());
    this.#queue(call, bytes);
  }

  /** @param {Call} call @param {Uint8Array} bytes */
  #queue(call, bytes) {
    this.#unanswered.push({ call: { ...call, number: ++this.#lastNumber }, bytes: bytes.slice() });
    this.#unansweredBytes += bytes.length;
  }

  #flush() {
    if (this.#lastSent === this.#lastNumber || this.isClosed) return;
    this.#transport.send(this.#request(this.#lastSent));
  }

  /** @param {number} after The number of the last call to leave out. */
  #request(after) {
    const batch = this.#unanswered.filter(({ call }) => call.number > after);
    this.#lastSent = this.#lastNumber;
    return encode({ body: batch.map((it) => it.call), buffers: batch.map((it) => it.bytes) });
  }

  /** @param {Reply} reply @param {Uint8Array} [bytes] */
  #receive(reply, bytes) {
    this.#unanswered = this.#unanswered.filter(({ call }) => call.number > reply.number);
    this.#unansweredBytes = this.#unanswered.reduce((sum, it) => sum + it.bytes.length, 0);
    if (reply.loss !== undefined) this.onLoss.get(reply.context)?.(reply.loss);
    this.#promised.get(reply.number)?.(reply, bytes);
    if (this.#promised.delete(reply.number)) this.#transport.keepAlive(this.#promised.size > 0);
  }

  #close() {
    this.isClosed = true;
    this.#unanswered = [];
    for (const lose of this.onLoss.values()) lose(SERVER_GONE.message);
    for (const settle of this.#promised.values()) settle({ error: SERVER_GONE });
    this.#promised.clear();
    this.#transport.keepAlive?.(false);
  }
}
