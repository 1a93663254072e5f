// Gives this page, worker or Node.js thread `navigator.ml` and WebNN's classes.

import { defineOperators, MLGraphBuilder, MLOperand } from "./builder.js";
import { Connection } from "./connection.js";
import { createContextOn, MLContext, MLGraph, MLTensor } from "./context.js";
import { expose, illegalConstructor, Slots } from "./webidl.js";

/** @import { Signature } from "./builder.js" */
/** @import { Connect } from "./connection.js" */

/** @type {Slots<() => Promise<Connection>>} */
const connectors = new Slots("ML");

class ML {
  constructor() {
    illegalConstructor();
  }

  /** @param {any} [options] */
  async createContext(options = {}) {
    return createContextOn(await connectors.of(this)(), options);
  }
}

/**
 * @param {{url: string, replacesNative: boolean, methods: Record<string, Signature>}} settings
 * @param {Connect} connect
 */
export function install({ url, replacesNative, methods }, connect) {
  /** @type {any} */
  const global = globalThis;
  global.navigator ??= {}; // as in Node.js 20
  if (global.navigator.ml && !replacesNative) {
    console.info("nnapi: navigator.ml is left as it is; `nnapi serve --replace-native` takes over");
    return;
  }

  /** @type {Promise<Connection | undefined>} */
  let latest = Promise.resolve(undefined);
  function connected() {
    const next = latest.then((it) => (it && !it.isClosed ? it : Connection.open(url, connect)));
    latest = next.catch(() => undefined);
    return next;
  }

  defineOperators(methods);
  for (const it of [ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor]) expose(it);
  const ml = connectors.attach(Object.create(ML.prototype), connected);
  const attribute = {
    get ml() {
      if (this !== global.navigator) throw new TypeError("Illegal invocation");
      return ml;
    },
  };
  const Navigator = global.Navigator ?? global.WorkerNavigator;
  Object.defineProperties(
    Navigator?.prototype ?? global.navigator,
    Object.getOwnPropertyDescriptors(attribute),
  );
}
