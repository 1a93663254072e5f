// A thread that lives inside the module, asleep unless the leader has dealt it work.

import { connectToParent } from "./platform.js";

const post = connectToParent(({ module, memory, stackTop, number, failedAt }) => {
  /** @type {any} */
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  exports.__stack_pointer.value = stackTop;
  post("ready");
  try {
    exports.serve(number);
  } catch (error) {
    // The leader is inside the module too, so a message would come too late.
    Atomics.store(new Int32Array(memory.buffer, failedAt, 1), 0, 1);
    exports.stop();
    throw error;
  }
});
