// Which of the four binaries this engine can run.

import { nodeModule } from "./platform.js";
import { failure } from "./runner.js";

/**
 * Each binary and the features that it needs, best first. A binary with threads also runs on one,
 * so a page that is not isolated still gets relaxed SIMD.
 * @type {Record<string, string[]>}
 */
const VARIANTS = {
  "relaxed-simd-threads": ["simd", "relaxed_simd", "shared_memory"],
  "simd-threads": ["simd", "shared_memory"],
  simd: ["simd"],
  scalar: [],
};

const F32X4_SPLAT = [0x43, 0, 0, 0, 0, 0xfd, 0x13]; // of the constant 0
const F32X4_RELAXED_MADD = [0xfd, 0x85, 0x02];

/** Whether a function is valid that computes this and drops it. @param {number[]} instructions */
function accepts(instructions) {
  const preamble = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const oneFunction = [1, 4, 1, 0x60, 0, 0, 3, 2, 1, 0];
  const body = [0, ...instructions, 0x1a, 0x0b];
  const code = [10, body.length + 2, 1, body.length, ...body];
  return WebAssembly.validate(Uint8Array.of(...preamble, ...oneFunction, ...code));
}

function hasSharedMemory() {
  try {
    const { buffer } = new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });
    return !(buffer instanceof ArrayBuffer);
  } catch {
    return false;
  }
}

/** Whether each feature works, and the reason for each that does not. */
export function detectFeatures() {
  /** @type {[string, boolean, string][]} */
  const probes = [
    ["simd", accepts(F32X4_SPLAT), "this engine has no WASM SIMD"],
    [
      "relaxed_simd",
      accepts([...F32X4_SPLAT, ...F32X4_SPLAT, ...F32X4_SPLAT, ...F32X4_RELAXED_MADD]),
      "this engine has no relaxed SIMD",
    ],
    ["shared_memory", hasSharedMemory(), "this engine has no shared WASM memory"],
    [
      "threads",
      Boolean(nodeModule || globalThis.crossOriginIsolated),
      "the page is not cross-origin isolated",
    ],
  ];
  return {
    features: Object.fromEntries(probes.map(([name, works]) => [name, works])),
    reasons: Object.fromEntries(
      probes.flatMap(([name, works, why]) => (works ? [] : [[name, why]])),
    ),
  };
}

/**
 * The best binary, or the one that is wanted.
 * @param {Record<string, string>} reasons For the features that are missing.
 * @param {string} [wanted]
 */
export function chooseVariant(reasons, wanted) {
  const names = Object.keys(VARIANTS);
  const lacking = (/** @type {string} */ name) => VARIANTS[name].find((need) => need in reasons);
  const variant = wanted ?? names.find((name) => !lacking(name)) ?? "scalar";
  if (!names.includes(variant)) {
    throw new TypeError(`variant is ${JSON.stringify(variant)}; choose from ${names.join(", ")}`);
  }
  const missing = lacking(variant);
  if (missing) {
    const message = `the WASM binary "${variant}" cannot run here, as ${reasons[missing]}`;
    throw failure("NotSupportedError", message);
  }
  return { variant, isShared: VARIANTS[variant].includes("shared_memory") };
}
