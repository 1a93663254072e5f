// The page of polyfill.py.

import { answerCalls } from "../page/calls.js";

const seconds = () => performance.now() / 1000;

answerCalls({
  async load(script) {
    await import(script);
  },

  async buildModel(freeDimensionOverrides) {
    const ort = await import("../ort/ort.all.min.mjs");
    const model = await (await fetch("../model.onnx")).bytes();
    const marks = {};
    globalThis.MLGraphBuilder = class extends MLGraphBuilder {
      constructor(context) {
        marks.first ??= seconds();
        super(context);
      }
      build(outputs) {
        return super.build(outputs).finally(() => Object.assign(marks, { last: seconds() }));
      }
    };
    const start = seconds();
    const options = { executionProviders: ["webnn"], freeDimensionOverrides };
    const session = await ort.InferenceSession.create(model, options);
    const body = { session: seconds() - start, building: marks.last - marks.first };
    await session.release();
    return { body };
  },

  async step({ size, rounds }) {
    const context = await navigator.ml.createContext();
    const builder = new MLGraphBuilder(context);
    const descriptor = { dataType: "float32", shape: [size] };
    const graph = await builder.build({ y: builder.relu(builder.input("x", descriptor)) });
    const x = await context.createTensor({ ...descriptor, writable: true });
    const y = await context.createTensor({ ...descriptor, readable: true });
    const data = new Float32Array(size).fill(1);
    const times = [];
    for (let round = 0; round < rounds; round++) {
      const start = seconds();
      context.writeTensor(x, data);
      context.dispatch(graph, { x }, { y });
      await context.readTensor(y);
      times.push(seconds() - start);
    }
    context.destroy();
    return { body: times };
  },
});
