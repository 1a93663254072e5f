// An export's index.html: runs the model on each backend, against saved reference outputs.

import { download } from "./download.js";
import { halfToFloat } from "./float16.js";
import { messageOf } from "./runner.js";
import { ARRAYS } from "./tensors.js";

/** @import { Backend, LoadOptions, Model, Output } from "./api.js" */
/** @import { Stored } from "./manifest.js" */

/**
 * @typedef {object} Reference For one size.
 * @property {string} label
 * @property {number} tolerance For the error, as a share of an output's largest magnitude.
 * @property {Stored} data
 * @property {[offset: number, count: number][]} inputs
 * @property {[offset: number, count: number, step: number][]} outputs Every `step`th element.
 */

const TITLES = { wasm: "WASM", webgpu: "WebGPU", webnn: "WebNN" };
const MOST_TIMED_RUNS = 20;
const TIMING_MILLISECONDS = 1000;

/**
 * @param {(options: LoadOptions) => Promise<Model>} load
 * @param {Backend[]} backends
 * @param {Reference[]} references
 */
export async function check(load, backends, references) {
  const verdict = /** @type {HTMLElement} */ (document.getElementById("verdict"));
  verdict.textContent = "Checking…";
  const device = add(document.querySelector("footer"), "dl");
  addFact(device, "Browser", navigator.userAgent);
  addFact(device, "Cores", `${navigator.hardwareConcurrency}`);

  /** @type {Record<string, string[]>} */
  const outcomes = { agrees: [], differs: [], fails: [], "is unavailable": [] };
  for (const backend of backends) {
    const title = TITLES[backend] ?? backend;
    const card = add(document.querySelector("main"), "section");
    const badge = add(add(card, "h2", title), "span", "running");
    const outcome = await checkBackend(load, backend, references, card).catch((error) => {
      add(card, "p", messageOf(error));
      return error.name === "NotSupportedError" ? "is unavailable" : "fails";
    });
    card.id = backend;
    badge.className = badge.textContent = outcome.replace("is ", "");
    outcomes[outcome].push(`${title} ${outcome}.`);
  }
  const isRight = outcomes.agrees.length && !outcomes.differs.length && !outcomes.fails.length;
  const conclusion = `The model ${isRight ? "works" : "has a problem"} on this device.`;
  verdict.textContent = [conclusion, ...Object.values(outcomes).flat()].join(" ");
  verdict.className = isRight ? "agrees" : "fails";
}

/**
 * @param {(options: LoadOptions) => Promise<Model>} load
 * @param {Backend} backend @param {Reference[]} references @param {HTMLElement} card
 */
async function checkBackend(load, backend, references, card) {
  const bar = add(card, "progress");
  const start = performance.now();
  /** @type {LoadOptions["onProgress"]} */
  const onProgress = ({ loaded, total }) => Object.assign(bar, { max: total || 1, value: loaded });
  const model = await load({ backend, onProgress }).finally(() => bar.remove());
  const loading = performance.now() - start;
  try {
    const table = add(card, "table");
    addRow(table, "th", ["Size", "Error", "Time"]);
    const facts = add(card, "dl");
    addFact(facts, "Runs on", model.info.description);
    addFact(facts, "Loaded in", duration(loading));
    addFeatures(facts, model.info);
    let agrees = true;
    for (const [index, reference] of references.entries()) {
      const { error, time } = await checkSize(model, index, reference);
      const shown = error ? error.toExponential(1) : `${error}`;
      const row = addRow(table, "td", [reference.label, shown, duration(time)]);
      if (error <= reference.tolerance) continue;
      row.className = "differs";
      agrees = false;
    }
    return agrees ? "agrees" : "differs";
  } finally {
    model.destroy();
  }
}

/** @param {Model} model @param {number} index @param {Reference} reference */
async function checkSize(model, index, reference) {
  const { buffer } = await download(reference.data);
  const size = model.sizes[index];
  const inputs = Object.fromEntries(
    size.inputs.map(({ name, shape, dataType }, i) => [
      name,
      { data: new ARRAYS[dataType](buffer, ...reference.inputs[i]), shape },
    ]),
  );
  const times = [];
  let error = 0;
  for (let spent = 0; times.length < MOST_TIMED_RUNS && spent < TIMING_MILLISECONDS; ) {
    const start = performance.now();
    const outputs = await model.run(inputs);
    times.push(performance.now() - start);
    spent += times[times.length - 1];
    for (const [i, { name, dataType }] of size.outputs.entries()) {
      const [offset, count, step] = reference.outputs[i];
      const expected = new ARRAYS[dataType](buffer, offset, count);
      error = Math.max(error, relativeError(outputs[name], expected, step));
    }
  }
  return { error, time: times.sort((a, b) => a - b)[(times.length - 1) >> 1] };
}

/** @param {Output} output @param {Output["data"]} expected @param {number} step */
function relativeError({ data, dataType }, expected, step) {
  /** @type {(element: any) => number} */
  const numberOf = dataType === "float16" && data instanceof Uint16Array ? halfToFloat : Number;
  let [worst, largest] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    const [found, wanted] = [numberOf(data[i * step]), numberOf(expected[i])];
    if (Number.isFinite(wanted)) largest = Math.max(largest, Math.abs(wanted));
    if (!Object.is(found, wanted)) worst = Math.max(worst, Math.abs(found - wanted));
  }
  return worst / (largest || 1);
}

/** @param {HTMLElement} list @param {Model["info"]} info */
function addFeatures(list, { features = [], reasons }) {
  if (Array.isArray(features)) {
    const notable = features.filter((name) => ["shader-f16", "subgroups"].includes(name));
    return addFact(list, "Offers", notable.join(", ") || "the core features");
  }
  const names = { simd: "SIMD", relaxed_simd: "Relaxed SIMD", threads: "Threads" };
  for (const [key, name] of Object.entries(names)) {
    addFact(list, name, key in reasons ? `no: ${reasons[key]}` : "yes");
  }
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds.toFixed(milliseconds < 100 ? 1 : 0)} ms`;
}

/** @param {Element | null} parent @param {string} tag */
function add(parent, tag, text = "") {
  const element = Object.assign(document.createElement(tag), { textContent: text });
  parent?.append(element);
  return element;
}

/** @param {HTMLElement} list @param {string} name @param {string} text */
function addFact(list, name, text) {
  add(list, "dt", name);
  add(list, "dd", text);
}

/** @param {HTMLElement} table @param {string} tag @param {string[]} texts */
function addRow(table, tag, texts) {
  const row = add(table, "tr");
  for (const text of texts) add(row, tag, text);
  return row;
}
