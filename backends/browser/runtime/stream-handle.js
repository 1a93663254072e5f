// A stream as a page sees it. Its state and its work are in the worker: see stream.js.

import { failure } from "./runner.js";

/** @import { Stream, StreamOptions } from "./api.js" */
/** @import { Manifest } from "./manifest.js" */
/** @import { Connection } from "./model.js" */

let streamsOpened = 0;

/**
 * @param {Connection} worker @param {Manifest} manifest @param {StreamOptions} [options]
 * @returns {Stream}
 */
export function openStream(worker, { sizes, stream }, options = {}) {
  worker.check();
  const { carry, capacity = stream?.capacity ?? Infinity, ...others } = options;
  for (const name of Object.keys(others)) {
    throw new TypeError(`unknown option "${name}"; there are carry and capacity`);
  }
  if (!(capacity >= 1 && capacity <= (stream?.capacity ?? Infinity))) {
    throw new TypeError(`capacity is ${capacity}; this export has ${stream?.capacity ?? "none"}`);
  }
  const id = streamsOpened++;
  let isDestroyed = false;
  /** If the worker has failed, the next run says so. @type {Connection["call"]} */
  const tell = (method, values) => worker.call(method, values).catch(() => {});
  if (carry) tell("openStream", [id, sizes, 0, checkedCarry(sizes, carry), capacity]);
  else if (stream) tell("openStream", [id, stream.sizes, sizes.length, stream.carry, capacity]);
  else throw new TypeError("this is no decoder's export, so give { carry: { output: input } }");

  function check() {
    worker.check();
    if (isDestroyed) throw failure("InvalidStateError", "the stream was destroyed");
  }
  return {
    async run(inputs) {
      check();
      return worker.call("step", [id, structuredClone(inputs)]);
    },
    reset() {
      check();
      tell("resetStream", [id, false]);
    },
    destroy() {
      isDestroyed = true;
      tell("resetStream", [id, true]);
    },
  };
}

/** @param {Manifest["sizes"]} sizes @param {Record<string, string>} carry */
function checkedCarry(sizes, carry) {
  for (const [output, input] of Object.entries(carry)) {
    for (const { inputs, outputs } of sizes) {
      const from = outputs.find(({ name }) => name === output);
      const to = inputs.find(({ name }) => name === input);
      if (!from || !to || from.dataType !== to.dataType || from.shape.join() !== to.shape.join()) {
        const pair = `${JSON.stringify(output)} and an input ${JSON.stringify(input)}`;
        throw new TypeError(`carry: the model has no output ${pair} of one shape and type`);
      }
    }
  }
  return carry;
}
