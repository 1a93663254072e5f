import { Conversation } from "./conversation.js";

/** @import { LoadOptions, Model } from "../../../backends/browser/runtime/api.js" */

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag */
const find = (tag) => /** @type {HTMLElementTagNameMap[Tag]} */ (document.querySelector(tag));
const [send, stop, restart] = document.querySelectorAll("button");

/** @param {string} text */
function say(text) {
  find("output").textContent = text;
}

/** @param {string} name */
async function fetchJson(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name}: the server answered ${response.status}`);
  return response.json();
}

/** @param {"user" | "assistant"} className @param {string} textContent */
function addMessage(className, textContent) {
  const message = Object.assign(document.createElement("p"), { className, textContent });
  return find("main").appendChild(message);
}

/** @param {boolean} isAnswering */
function showButtons(isAnswering) {
  send.disabled = restart.disabled = isAnswering;
  stop.disabled = !isAnswering;
}

/** @param {Conversation} conversation @param {string} question */
async function ask(conversation, question) {
  const [asked, reply] = [addMessage("user", question), addMessage("assistant", "")];
  const [controller, started] = [new AbortController(), performance.now()];
  stop.onclick = () => controller.abort();
  find("input").value = "";
  showButtons(true);
  say("Reading…");
  reply.scrollIntoView();
  try {
    const times = [];
    for await (const text of conversation.answer(question, controller.signal)) {
      times.push((performance.now() - started) / 1000);
      reply.textContent = text;
      reply.scrollIntoView({ block: "end" });
      const rate = (times.length - 1) / (times[times.length - 1] - times[0]);
      const then = times.length > 1 ? `, then ${rate.toFixed(1)} a second` : "";
      say(`The first token took ${times[0].toFixed(1)} s${then}.`);
    }
    if (!times.length) say("No answer.");
  } catch (error) {
    for (const message of [asked, reply]) message.remove();
    find("input").value = question;
    say(`No answer: ${/** @type {Error} */ (error).message}.`);
  }
  showButtons(false);
}

/** @param {(options: LoadOptions) => Promise<Model>} load */
export async function start(load) {
  const bar = find("progress");
  try {
    const [model, tokenizer, settings] = await Promise.all([
      load({
        onProgress: ({ loaded, total }) => Object.assign(bar, { max: total, value: loaded }),
      }),
      fetchJson("tokenizer.json"),
      fetchJson("chat.json"),
    ]);
    const conversation = new Conversation(model, tokenizer, settings);
    find("form").addEventListener("submit", (event) => {
      event.preventDefault();
      ask(conversation, find("input").value);
    });
    restart.addEventListener("click", () => {
      conversation.forget();
      find("main").replaceChildren();
    });
    showButtons(false);
    say(`Ready, on ${model.backend}: ${model.info.description}.`);
  } catch (error) {
    say(`The model did not load: ${/** @type {Error} */ (error).message}`);
  }
  bar.remove();
}
