// The page of browser_generation.py: both engines as a stream that gives logits.

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, it]) => [name, change(it)]));

const STARTERS = {
  async nnapi(_, threads) {
    const { load } = await import("./export/model.js");
    const model = await load({ backend: "wasm", threads });
    const { run, reset } = model.stream();
    return { threads: model.info.threads, reset, run: async (step) => (await run(step)).logits };
  },

  async "onnxruntime-web"({ carry, empty, files }, threads) {
    const ort = await import("./peer/ort.wasm.min.mjs");
    ort.env.wasm.numThreads = threads;
    const externalData = files.map((path) => ({ path, data: path }));
    const session = await ort.InferenceSession.create("model.onnx", { externalData });
    const tensors = (inputs) => mapValues(inputs, ({ data, shape }) => new ort.Tensor(data, shape));
    let cache;
    return {
      threads: ort.env.wasm.numThreads,
      reset() {
        cache = tensors(empty);
      },
      async run(step) {
        const outputs = await session.run({ ...tensors(step), ...cache });
        for (const [output, input] of Object.entries(carry)) cache[input] = outputs[output];
        const { data, dims, type } = outputs.logits;
        return { data, shape: dims, dataType: type };
      },
    };
  },
};

let engine;
let steps;

export async function start(name, decoder, threads) {
  const started = performance.now();
  steps = decoder.steps;
  engine = await STARTERS[name](decoder, threads);
  const { logits } = await generate(0);
  return { first: performance.now() - started, logits, threads: engine.threads };
}

/** The milliseconds of the prompt and of the tokens after it, and the last token's logits. */
export async function generate(tokens) {
  engine.reset();
  const started = performance.now();
  let output = await engine.run(steps[0]);
  const prompted = performance.now();
  for (const step of steps.slice(1, 1 + tokens)) output = await engine.run(step);
  const decoding = performance.now() - prompted;
  const vocabulary = output.shape.at(-1);
  const logits = { ...output, data: output.data.subarray(-vocabulary), shape: [vocabulary] };
  return { prompt: prompted - started, decoding, logits };
}
