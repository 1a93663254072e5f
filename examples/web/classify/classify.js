/** @import { LoadOptions, Model } from "../../../backends/browser/runtime/api.js" */

const SIZE = 224;
const CROP = 0.95;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag */
const find = (tag) => /** @type {HTMLElementTagNameMap[Tag]} */ (document.querySelector(tag));

/** @param {string} text */
function say(text) {
  find("p").textContent = text;
}

/** Draws the photo's centre, and normalises it as the model was evaluated. @param {Blob} file */
async function prepare(file) {
  const photo = await createImageBitmap(file);
  const side = Math.min(photo.width, photo.height) * CROP;
  const [left, top] = [(photo.width - side) / 2, (photo.height - side) / 2];
  const context = /** @type {CanvasRenderingContext2D} */ (find("canvas").getContext("2d"));
  context.imageSmoothingQuality = "high";
  context.fillStyle = "white"; // for what is transparent
  context.fillRect(0, 0, SIZE, SIZE);
  context.drawImage(photo, left, top, side, side, 0, 0, SIZE, SIZE);
  find("canvas").hidden = false;

  const rgba = context.getImageData(0, 0, SIZE, SIZE).data;
  const data = new Float32Array(3 * SIZE * SIZE).map((_, i) => {
    const [channel, pixel] = [Math.floor(i / SIZE ** 2), i % SIZE ** 2];
    return (rgba[4 * pixel + channel] / 255 - MEAN[channel]) / DEVIATION[channel];
  });
  return { data, shape: [1, 3, SIZE, SIZE] };
}

/** @param {Float32Array} logits @param {string[]} labels */
function showTopFive(logits, labels) {
  const largest = Math.max(...logits);
  const odds = logits.map((logit) => Math.exp(logit - largest));
  const total = odds.reduce((sum, each) => sum + each);
  for (const index of [...odds.keys()].sort((a, b) => odds[b] - odds[a]).slice(0, 5)) {
    const [item, share] = [document.createElement("li"), document.createElement("b")];
    share.textContent = `${((100 * odds[index]) / total).toFixed(1)}%`;
    item.append(share, labels[index]);
    find("ol").append(item);
  }
}

/** @param {(options: LoadOptions) => Promise<Model>} load */
export function start(load) {
  const bar = find("progress");
  const ready = Promise.all([
    load({ onProgress: ({ loaded, total }) => Object.assign(bar, { max: total, value: loaded }) }),
    fetch("labels.json").then((response) => response.json()),
  ]).finally(() => bar.remove());
  ready.then(
    ([model]) => say(`Ready, on ${model.backend}: ${model.info.description}.`),
    (error) => say(`The model did not load: ${error.message}`),
  );

  /** @param {File | undefined} file */
  async function classify(file) {
    if (!file) return;
    try {
      const [[model, labels], image] = await Promise.all([ready, prepare(file)]);
      const started = performance.now();
      const { logits } = await model.run({ image });
      say(`${file.name}: ${(performance.now() - started).toFixed(0)} ms on ${model.backend}.`);
      find("ol").replaceChildren();
      showTopFive(/** @type {Float32Array} */ (logits.data), labels);
    } catch (error) {
      find("ol").replaceChildren();
      say(`${file.name}: ${/** @type {Error} */ (error).message}`);
    }
  }

  find("input").addEventListener("change", () => classify(find("input").files?.[0]));
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    classify(event.dataTransfer?.files[0]);
  });
}
