// A model exported as WebNN JavaScript. It loads on the calling thread: WebNN does its work
// elsewhere anyway, and a polyfill that the page loaded would be missing from a worker.

import { Loader } from "./loader.js";
import { loadModel } from "./model.js";
import { openWebNN } from "./webnn.js";

/**
 * @param {import("./manifest.js").Manifest} manifest
 * @param {import("./webnn.js").WebNNPlan["defineGraph"][]} graphs One for each size.
 * @param {import("./api.js").LoadOptions} [options]
 */
export function loadOnWebNN(manifest, graphs, options) {
  /** @type {ReturnType<typeof openWebNN> | undefined} */
  let opened;

  /** @type {import("./loader.js").Openers[string]} */
  async function webnn() {
    opened = openWebNN();
    const runner = await opened;
    return {
      ...runner,
      build: (plan, constant) =>
        runner.build({ ...plan, defineGraph: graphs[plan.graph] }, constant),
    };
  }

  return loadModel(manifest, options, (onMessage) => {
    const loader = new Loader({ webnn }, onMessage);
    return {
      post: (/** @type {any} */ call) => loader.answer(call),
      keepAlive() {},
      terminate: () => opened?.then((runner) => runner.close()).catch(() => {}),
    };
  });
}
