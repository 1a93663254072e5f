// Runs the JavaScript that _webnn.py writes, on the browser's own WebNN or a polyfill.

import { allFinished, failure, Health, messageOf, releasable } from "./runner.js";

/** @import { Bytes, ConstantReader, Graph, Runner } from "./runner.js" */

/** @typedef {{name: string, dataType: string, shape: number[]}} NamedDescriptor */

/**
 * @typedef {object} WebNNPlan
 * @property {string} [source] A module that exports `defineGraph`, unless that is given.
 * @property {(builder: any, weights: Uint8Array[]) => object} [defineGraph]
 * @property {unknown[]} weights The id of each.
 * @property {NamedDescriptor[]} inputs
 * @property {NamedDescriptor[]} outputs
 */

/** @type {any} TypeScript has no declarations of WebNN. */
const scope = globalThis;

/**
 * @param {object} [options] For `navigator.ml.createContext`.
 * @returns {Promise<Runner<WebNNPlan, any>>}
 */
export async function openWebNN(options = {}) {
  if (!scope.navigator?.ml) {
    throw failure("NotSupportedError", "there is no WebNN here; `nnapi serve` gives a polyfill");
  }
  const context = await scope.navigator.ml.createContext(options).catch((/** @type {any} */ it) => {
    throw failure("NotSupportedError", `WebNN gives no context: ${messageOf(it)}`);
  });
  const health = new Health();
  context.lost.then((/** @type {any} */ info) => health.lose(`WebNN was lost: ${info.message}`));
  const isNative = String(scope.MLGraphBuilder).includes("[native code]");
  return {
    info: {
      description: isNative ? "the browser's own WebNN" : "a WebNN polyfill",
      accelerated: Boolean(context.accelerated),
      opSupportLimits: context.opSupportLimits(),
    },
    lost: health.lost,
    allocate: (_, descriptor) =>
      context.createTensor({ ...descriptor, readable: true, writable: true }),
    write: async (tensor, data) => context.writeTensor(tensor, data),
    read: (tensor) => read(context, tensor),
    release: (tensor) => tensor.destroy(),
    build: (plan, constant) => build(context, health, plan, constant),
    close: () => context.destroy(),
  };
}

/** @param {any} context @param {unknown} tensor */
const read = async (context, tensor) => new Uint8Array(await context.readTensor(tensor));

/** @param {string} source */
async function moduleFrom(source) {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  return import(/* @vite-ignore */ url).finally(() => URL.revokeObjectURL(url));
}

/**
 * @param {any} context
 * @param {Health} health
 * @param {WebNNPlan} plan
 * @param {ConstantReader} constant
 * @returns {Promise<Graph<any>>}
 */
function build(context, health, plan, constant) {
  return releasable(async (cleanups) => {
    const { defineGraph } = plan.source ? await moduleFrom(plan.source) : plan;
    const weights = await allFinished(plan.weights.map((id) => constant(id)));
    const builder = new scope.MLGraphBuilder(context);
    /** @type {any} */
    let graph;
    try {
      graph = await builder.build(defineGraph(builder, weights));
    } catch (error) {
      health.check();
      throw failure("NotSupportedError", `WebNN refuses the graph: ${messageOf(error)}`);
    }
    cleanups.push(() => graph.destroy());

    /** @param {NamedDescriptor[]} descriptors @param {"readable" | "writable"} access */
    const tensorsFor = (descriptors, access) =>
      allFinished(
        descriptors.map(async ({ dataType, shape }) => {
          const tensor = await context.createTensor({ dataType, shape, [access]: true });
          cleanups.push(() => tensor.destroy());
          return tensor;
        }),
      );
    const inputs = await tensorsFor(plan.inputs, "writable");
    const outputs = await tensorsFor(plan.outputs, "readable");

    /** @param {NamedDescriptor[]} descriptors @param {unknown[]} tensors */
    const named = (descriptors, tensors) =>
      Object.fromEntries(descriptors.map(({ name }, i) => [name, tensors[i]]));

    /** @param {unknown[]} from @param {unknown[]} to */
    const dispatch = (from, to) =>
      context.dispatch(graph, named(plan.inputs, from), named(plan.outputs, to));

    /** @param {Bytes[]} data */
    async function compute(data) {
      health.check();
      for (const [i, tensor] of inputs.entries()) context.writeTensor(tensor, data[i]);
      dispatch(inputs, outputs);
      return Promise.all(outputs.map((tensor) => read(context, tensor)));
    }

    return {
      compute,
      async run(from, to) {
        health.check();
        // 4-bit tensors were allocated as their bytes, which WebNN would not bind.
        const isPacked = [...inputs, ...outputs].some(({ dataType }) => dataType.endsWith("int4"));
        if (!isPacked) return dispatch(from, to);
        const results = await compute(await Promise.all(from.map((it) => read(context, it))));
        for (const [i, tensor] of to.entries()) context.writeTensor(tensor, results[i]);
      },
      async profile(data) {
        const start = performance.now();
        await compute(data);
        return [(performance.now() - start) / 1000];
      },
    };
  });
}
