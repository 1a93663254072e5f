// The page of browser.py: nnapi's export and onnxruntime-web behind one interface.

const STARTERS = {
  async nnapi(inputs, threads) {
    const { load } = await import("./export/model.js");
    const model = await load({ backend: "wasm", threads });
    return {
      threads: model.info.threads,
      run: async () => Object.values(await model.run(inputs))[0],
      profile: () => model.profile(inputs),
    };
  },

  // Its smallest build, on the page's own thread, where it has no messages to pass.
  async "onnxruntime-web"(inputs, threads) {
    const ort = await import("./peer/ort.wasm.min.mjs");
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create("model.onnx");
    const feeds = Object.fromEntries(
      Object.entries(inputs).map(([name, { data, shape }]) => [name, new ort.Tensor(data, shape)]),
    );
    return {
      threads: ort.env.wasm.numThreads,
      async run() {
        const { data, dims, type } = (await session.run(feeds))[session.outputNames[0]];
        return { data, shape: dims, dataType: type };
      },
    };
  },
};

let engine;

/** From before the first import to the first output. */
export async function start(name, inputs, threads) {
  const started = performance.now();
  engine = await STARTERS[name](inputs, threads);
  const loading = performance.now() - started;
  const output = await engine.run();
  return { loading, first: performance.now() - started, output, threads: engine.threads };
}

export async function time(runs) {
  const times = [];
  while (times.length < runs) {
    const started = performance.now();
    await engine.run();
    times.push(performance.now() - started);
  }
  return times;
}

export const profile = () => engine.profile();
