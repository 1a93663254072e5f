// A WebGPU device whose errors are thrown where they happen, and its compiled shaders.

import { failure, Health, messageOf, roundUp } from "./runner.js";

/** @import { Bytes } from "./runner.js" */

/**
 * @typedef {object} Shader
 * @property {string} name
 * @property {string} source
 * @property {[number: number, type: GPUBufferBindingType][]} bindings
 * @property {Record<string, string>} fallbacks WGSL that stands in for a language feature.
 */

/** @typedef {{pipeline: GPUComputePipeline, layout: GPUBindGroupLayout}} Pipeline */

const LOSS_NOTICE_MILLISECONDS = 1000; // a call can fail just before the device says that it is lost

/** @param {GPUPowerPreference} [powerPreference] */
export async function requestDevice(powerPreference) {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu) {
    const isInsecure = globalThis.isSecureContext === false;
    const reason = isInsecure ? "WebGPU needs HTTPS or localhost" : "this engine has no WebGPU";
    throw failure("NotSupportedError", reason);
  }
  const adapter = await gpu.requestAdapter({ powerPreference });
  if (!adapter) throw failure("NotSupportedError", "the browser offers no WebGPU adapter");
  /** @type {GPUFeatureName[]} */
  const requiredFeatures = adapter.features.has("timestamp-query") ? ["timestamp-query"] : [];
  return new Device(adapter, await adapter.requestDevice({ requiredFeatures }));
}

export class Device {
  health = new Health();

  /** @param {GPUAdapter} adapter @param {GPUDevice} gpu */
  constructor(adapter, gpu) {
    this.gpu = gpu;
    const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
    const name = description || `${vendor} ${architecture}`.trim() || "an unnamed adapter";
    this.info = {
      description: `${name}, ${isFallbackAdapter ? "software" : "hardware"}`,
      adapter: name,
      isSoftware: Boolean(isFallbackAdapter),
      features: [...adapter.features].sort(),
      limits: { maxBufferSize: gpu.limits.maxBufferSize },
    };
    gpu.lost.then(({ message, reason }) => {
      this.health.lose(`the GPU device was lost: ${message || reason}`);
    });
  }

  /**
   * WebGPU reports errors late and goes on, which would give wrong results.
   * @template T
   * @param {() => T | Promise<T>} work Whose calls before its first `await` are checked.
   */
  async checked(work) {
    this.health.check();
    this.gpu.pushErrorScope("validation");
    this.gpu.pushErrorScope("out-of-memory");
    const result = (async () => work())();
    const scopes = Promise.all([this.gpu.popErrorScope(), this.gpu.popErrorScope()]);
    try {
      await Promise.allSettled([result, scopes]);
      const error = (await scopes).find(Boolean);
      if (error) throw error;
      this.health.check();
      return await result;
    } catch (error) {
      const timeout = new Promise((resolve) => setTimeout(resolve, LOSS_NOTICE_MILLISECONDS));
      await Promise.race([this.health.lost, timeout]);
      this.health.check();
      throw failure("OperationError", `WebGPU failed: ${messageOf(error)}`);
    }
  }

  /** @param {number} bytes @param {number} usage */
  buffer(bytes, usage, mappedAtCreation = false) {
    return this.gpu.createBuffer({ size: roundUp(bytes, 16), usage, mappedAtCreation });
  }

  /** @param {number} bytes */
  storage(bytes, mappedAtCreation = false) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    return this.buffer(bytes, STORAGE | COPY_SRC | COPY_DST, mappedAtCreation);
  }

  /** @param {GPUBuffer} buffer @param {Bytes} data */
  write(buffer, data) {
    let words = data;
    if (data.length % 4) {
      words = new Uint8Array(roundUp(data.length, 4));
      words.set(data);
    }
    this.gpu.queue.writeBuffer(buffer, 0, words);
  }

  /**
   * Submits the encoder's commands, and then reads the start of each buffer.
   * @param {GPUCommandEncoder} encoder
   * @param {{buffer: GPUBuffer, bytes: number}[]} sources
   */
  async submitAndRead(encoder, sources) {
    const offsets = [0];
    for (const { bytes } of sources) offsets.push(offsets[offsets.length - 1] + roundUp(bytes, 4));
    const { MAP_READ, COPY_DST } = GPUBufferUsage;
    const staging = this.buffer(offsets[sources.length], MAP_READ | COPY_DST);
    try {
      for (const [i, { buffer, bytes }] of sources.entries()) {
        encoder.copyBufferToBuffer(buffer, 0, staging, offsets[i], roundUp(bytes, 4));
      }
      this.gpu.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ);
      const mapped = new Uint8Array(staging.getMappedRange());
      return sources.map(({ bytes }, i) => mapped.slice(offsets[i], offsets[i] + bytes));
    } finally {
      staging.destroy();
    }
  }

  /** @param {Shader} shader @returns {Promise<Pipeline>} */
  async compile({ name, source, bindings, fallbacks }) {
    const standIns = Object.entries(fallbacks)
      .filter(([feature]) => !navigator.gpu.wgslLanguageFeatures?.has(feature))
      .map(([, text]) => text);
    const layout = this.gpu.createBindGroupLayout({
      entries: bindings.map(([binding, type]) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type },
      })),
    });
    const module = this.gpu.createShaderModule({
      label: name,
      code: [source, ...standIns].join("\n"),
    });
    const pipeline = await this.gpu.createComputePipelineAsync({
      label: name,
      layout: this.gpu.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module, entryPoint: "main" },
    });
    return { pipeline, layout };
  }
}
