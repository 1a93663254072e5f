// Starts the worker that does the backend's work, and shows what it says.

import { answerCalls } from "./calls.js";

const status = /** @type {HTMLElement} */ (document.getElementById("status"));
const worker = new Worker(new URL("backend.js", import.meta.url), { type: "module" });

worker.onmessage = ({ data }) => {
  status.textContent = data;
};

// Python would otherwise wait for a worker that never connects.
worker.onerror = ({ message = "its scripts could not be loaded" }) => {
  status.textContent = `This browser cannot run nnapi's worker: ${message}`;
  const refusal = { name: "NotSupportedError", message: status.textContent };
  answerCalls({ open: () => Promise.reject(refusal) });
};

// A page that is kept for the Back button is frozen, and might never answer.
addEventListener("pagehide", () => worker.terminate());
