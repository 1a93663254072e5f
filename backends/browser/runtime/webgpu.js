// Runs the plans of backends/webgpu.

import { pack } from "./packing.js";
import { allFinished, releasable, roundUp, Shared } from "./runner.js";
import { requestDevice } from "./webgpu-device.js";

/** @import { Packing } from "./packing.js" */
/** @import { Bytes, ConstantReader, Graph, Runner } from "./runner.js" */
/** @import { Device, Pipeline, Shader } from "./webgpu-device.js" */

/**
 * @typedef {object} WebGPUPlan
 * @property {Shader[]} shaders
 * @property {{bytes: number, packing?: Packing, uniform?: number[]}[]} buffers
 * @property {[shader: number, ranges: Range[], grid: [number, number]][]} launches
 * @property {[buffer: number, bytes: number][]} inputs
 * @property {[buffer: number, bytes: number][]} outputs
 */

/** @typedef {[buffer: number, offset: number, size: number]} Range */
/** @typedef {{buffer: GPUBuffer, bytes: number}} Tensor */
/** @typedef {{pipeline: GPUComputePipeline, group: GPUBindGroup, grid: [number, number]}} Launch */
/** @typedef {{weights: Shared<GPUBuffer>, pipelines: Map<string, Promise<Pipeline>>}} Caches */

const MOST_PIPELINES = 1024; // a graph keeps its own alive when they leave the cache
const LAUNCHES_PER_QUERY_SET = 2048; // a set holds 4,096 timestamps

/**
 * @param {{powerPreference?: GPUPowerPreference}} [options]
 * @returns {Promise<Runner<WebGPUPlan, Tensor>>}
 */
export async function openWebGPU({ powerPreference } = {}) {
  const device = await requestDevice(powerPreference ?? undefined);
  /** @type {Caches} */
  const caches = {
    weights: new Shared((buffer) => buffer.destroy()),
    pipelines: new Map(), // by source, the latest used last
  };
  return {
    info: device.info,
    lost: device.health.lost,
    allocate: (bytes) => device.checked(() => ({ buffer: device.storage(bytes), bytes })),
    write: (tensor, data) => device.checked(() => device.write(tensor.buffer, data)),
    async read(tensor) {
      const encoder = device.gpu.createCommandEncoder();
      return (await device.checked(() => device.submitAndRead(encoder, [tensor])))[0];
    },
    release: (tensor) => tensor.buffer.destroy(),
    build: (plan, constant) => build(device, caches, plan, constant),
    close: () => device.gpu.destroy(),
  };
}

/**
 * @param {Device} device
 * @param {Caches} caches
 * @param {WebGPUPlan} plan
 * @param {ConstantReader} constant
 * @returns {Promise<Graph<Tensor>>}
 */
function build(device, { weights, pipelines }, plan, constant) {
  return releasable(async (cleanups) => {
    /** @type {Map<GPUBuffer, Packing>} */
    const unfilled = new Map();

    /** @param {WebGPUPlan["buffers"][number]} allocation */
    function allocate({ bytes, packing, uniform }) {
      if (packing) {
        const reserve = () => {
          const buffer = device.storage(bytes, true);
          unfilled.set(buffer, packing);
          return buffer;
        };
        return weights.acquire(JSON.stringify([bytes, packing]), reserve, cleanups);
      }
      const { UNIFORM, COPY_DST } = GPUBufferUsage;
      const buffer = uniform ? device.buffer(bytes, UNIFORM | COPY_DST) : device.storage(bytes);
      cleanups.push(() => buffer.destroy());
      if (uniform) device.gpu.queue.writeBuffer(buffer, 0, Uint32Array.from(uniform));
      return buffer;
    }

    /** @param {Shader} shader */
    function compile(shader) {
      const pipeline = pipelines.get(shader.source) ?? device.compile(shader);
      pipelines.delete(shader.source);
      pipelines.set(shader.source, pipeline);
      if (pipelines.size > MOST_PIPELINES) pipelines.delete([...pipelines.keys()][0]);
      return pipeline;
    }

    /** @param {[GPUBuffer, Packing]} entry */
    async function fill([buffer, packing]) {
      await pack(packing, constant, () => new Uint8Array(buffer.getMappedRange()));
      buffer.unmap();
    }

    const buffers = await device.checked(() => plan.buffers.map(allocate));
    // Shaders compile while the weights arrive.
    const compiling = device.checked(() => Promise.all(plan.shaders.map(compile)));
    await allFinished([compiling.then(() => {}), ...[...unfilled].map(fill)]);
    const compiled = await compiling;
    const launches = await device.checked(() =>
      plan.launches.map(([shader, ranges, grid]) => {
        const { pipeline, layout } = compiled[shader];
        const entries = ranges.map(([buffer, offset, size], i) => ({
          binding: plan.shaders[shader].bindings[i][0],
          resource: { buffer: buffers[buffer], offset, size },
        }));
        return { pipeline, group: device.gpu.createBindGroup({ layout, entries }), grid };
      }),
    );
    const [inputs, outputs] = [plan.inputs, plan.outputs].map((tensors) =>
      tensors.map(([buffer, bytes]) => ({ buffer: buffers[buffer], bytes })),
    );
    return runnable(device, launches, inputs, outputs);
  });
}

/**
 * @param {Device} device
 * @param {Launch[]} launches
 * @param {Tensor[]} ownInputs
 * @param {Tensor[]} ownOutputs
 * @returns {Omit<Graph<Tensor>, "release">}
 */
function runnable(device, launches, ownInputs, ownOutputs) {
  /** @param {Bytes[]} inputs */
  function upload(inputs) {
    for (const [i, data] of inputs.entries()) device.write(ownInputs[i].buffer, data);
  }

  /** @param {GPUCommandEncoder} encoder @param {Tensor[]} sources @param {Tensor[]} targets */
  function copy(encoder, sources, targets) {
    for (const [i, { buffer, bytes }] of sources.entries()) {
      encoder.copyBufferToBuffer(buffer, 0, targets[i].buffer, 0, roundUp(bytes, 4));
    }
  }

  return {
    compute: (inputs) =>
      device.checked(() => {
        upload(inputs);
        const encoder = device.gpu.createCommandEncoder();
        encodePass(encoder, launches);
        return device.submitAndRead(encoder, ownOutputs);
      }),
    run: (inputs, outputs) =>
      device.checked(() => {
        const encoder = device.gpu.createCommandEncoder();
        copy(encoder, inputs, ownInputs);
        encodePass(encoder, launches);
        copy(encoder, ownOutputs, outputs);
        device.gpu.queue.submit([encoder.finish()]);
      }),
    async profile(inputs) {
      await device.checked(() => upload(inputs));
      const time = device.gpu.features.has("timestamp-query") ? timeOnDevice : timeOnHost;
      const seconds = [];
      for (let first = 0; first < launches.length; first += LAUNCHES_PER_QUERY_SET) {
        const some = launches.slice(first, first + LAUNCHES_PER_QUERY_SET);
        seconds.push(...(await device.checked(() => time(device, some))));
      }
      return seconds;
    },
  };
}

/**
 * @param {GPUCommandEncoder} encoder
 * @param {Launch[]} launches
 * @param {GPUComputePassTimestampWrites} [timestampWrites]
 */
function encodePass(encoder, launches, timestampWrites) {
  const pass = encoder.beginComputePass({ timestampWrites });
  for (const { pipeline, group, grid } of launches) {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(...grid);
  }
  pass.end();
}

/** @param {Device} device @param {Launch[]} launches */
async function timeOnDevice(device, launches) {
  const count = 2 * launches.length;
  const querySet = device.gpu.createQuerySet({ type: "timestamp", count });
  const buffer = device.buffer(8 * count, GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC);
  const encoder = device.gpu.createCommandEncoder();
  for (const [i, launch] of launches.entries()) {
    const indices = { beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
    encodePass(encoder, [launch], { querySet, ...indices });
  }
  encoder.resolveQuerySet(querySet, 0, count, buffer, 0);
  const [bytes] = await device.submitAndRead(encoder, [{ buffer, bytes: 8 * count }]);
  querySet.destroy();
  buffer.destroy();
  const ticks = new BigInt64Array(bytes.buffer);
  return launches.map((_, i) => Math.max(Number(ticks[2 * i + 1] - ticks[2 * i]), 0) / 1e9);
}

/** Each time includes a round trip to the GPU. @param {Device} device @param {Launch[]} launches */
async function timeOnHost({ gpu }, launches) {
  const seconds = [];
  for (const launch of launches) {
    const start = performance.now();
    const encoder = gpu.createCommandEncoder();
    encodePass(encoder, [launch]);
    gpu.queue.submit([encoder.finish()]);
    await gpu.queue.onSubmittedWorkDone();
    seconds.push((performance.now() - start) / 1000);
  }
  return seconds;
}
