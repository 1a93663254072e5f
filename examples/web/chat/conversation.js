// Greedy answers from an exported decoder, whose stream keeps the cache of the earlier turns.

import { Template } from "@huggingface/jinja";
import { Tokenizer } from "@huggingface/tokenizers";

/** @import { Model } from "../../../backends/browser/runtime/api.js" */

/**
 * @typedef {object} Settings What chat_on_a_page.py wrote.
 * @property {string} template
 * @property {Record<string, string>} special The tokens that the template may name.
 * @property {number[]} stops The tokens that end an answer.
 * @property {string[]} inputs Those that a step takes.
 * @property {number} capacity The most tokens in the cache.
 * @property {number} part The most tokens in a step.
 */

const LONGEST_ANSWER = 400; // in tokens; a small model may repeat itself for ever

export class Conversation {
  /** @type {{role: string, content: string}[]} */
  #messages = [];
  /** @type {number[]} The tokens in the stream's cache. */
  #cached = [];
  #stream;
  #tokenizer;
  #settings;

  /** @param {Model} model @param {object} tokenizer Its JSON. @param {Settings} settings */
  constructor(model, tokenizer, settings) {
    this.#stream = model.stream();
    this.#tokenizer = new Tokenizer(tokenizer, { clean_up_tokenization_spaces: false });
    this.#settings = settings;
  }

  forget() {
    this.#messages = [];
  }

  /** Yields the text so far, at each token. @param {string} question @param {AbortSignal} signal */
  async *answer(question, signal) {
    const { stops, capacity, part } = this.#settings;
    const messages = [...this.#messages, { role: "user", content: question }];
    const prompt = this.#encode(messages);
    if (prompt.length > capacity) {
      throw new RangeError(`the chat would be ${prompt.length} tokens long, and ${capacity} fit`);
    }
    // A cache cannot be cut back, so it serves only a prompt that goes on from it.
    if (this.#cached.some((token, i) => token !== prompt[i] || i === prompt.length - 1)) {
      this.#stream.reset();
      this.#cached = [];
    }
    const reply = { role: "assistant", content: "" };
    this.#messages = [...messages, reply];

    const [unread, tokens] = [prompt.slice(this.#cached.length), /** @type {number[]} */ ([])];
    while (!signal.aborted && tokens.length < LONGEST_ANSWER && this.#cached.length < capacity) {
      const token = await this.#likeliestAfter(unread.splice(0, part));
      if (unread.length) continue;
      if (stops.includes(token)) return;
      tokens.push(token);
      unread.push(token);
      const text = this.#tokenizer.decode(tokens, { skip_special_tokens: true });
      reply.content = text.replace(/\ufffd+$/, ""); // a character may take several tokens
      yield reply.content;
    }
  }

  /** @param {object[]} messages @returns {number[]} */
  #encode(messages) {
    const { template, special } = this.#settings;
    const text = new Template(template).render({
      messages,
      add_generation_prompt: true,
      ...special,
    });
    return this.#tokenizer.encode(text, { add_special_tokens: false }).ids;
  }

  /** One step of the stream. @param {number[]} tokens */
  async #likeliestAfter(tokens) {
    const past = this.#cached.length;
    /** @type {Record<string, number[]>} */
    const rows = {
      input_ids: tokens,
      attention_mask: Array(past + tokens.length).fill(1),
      position_ids: tokens.map((_, i) => past + i),
    };
    const inputs = this.#settings.inputs.map((name) => [
      name,
      { data: BigInt64Array.from(rows[name], BigInt), shape: [1, rows[name].length] },
    ]);
    const { logits } = await this.#stream.run(Object.fromEntries(inputs));
    this.#cached.push(...tokens);
    const last = /** @type {Float32Array} */ (logits.data).subarray(-logits.shape[2]);
    return last.reduce((best, logit, i) => (logit > last[best] ? i : best), 0);
  }
}
