// The peer of cpu.py. Loads a model, then runs it once for each line of standard input and prints
// the milliseconds taken. The first output is left in `job.output`.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import * as ort from "onnxruntime-web";

const ARRAYS = { float32: Float32Array, int64: BigInt64Array };
const job = JSON.parse(process.argv[2]);

ort.env.wasm.numThreads = job.threads;
const session = await ort.InferenceSession.create(readFileSync(job.model), {
  executionProviders: ["wasm"],
});
const feeds = {};
for (const { name, type, shape, file } of job.inputs) {
  const bytes = Uint8Array.from(readFileSync(file));
  feeds[name] = new ort.Tensor(type, new ARRAYS[type](bytes.buffer), shape);
}
writeFileSync(job.output, (await session.run(feeds))[session.outputNames[0]].data);
console.log(JSON.stringify({ version: ort.env.versions.web, threads: ort.env.wasm.numThreads }));

for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  await session.run(feeds);
  console.log(performance.now() - start);
}
process.exit();
