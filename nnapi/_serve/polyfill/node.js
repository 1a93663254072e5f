// For `node --import`. A worker talks to Python, so that this thread can wait for it.

import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { install } from "./install.js";

/** @type {import("./connection.js").Connect} */
function connectFromNode(url, onMessage, onClose) {
  const { port1: replies, port2: replyPort } = new MessageChannel();
  const hasReplied = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL("node-worker.js", import.meta.url), {
    workerData: { url, replyPort, hasReplied },
    transferList: [replyPort],
    env: {}, // or NODE_OPTIONS would import this file there too
    execArgv: "WebSocket" in globalThis ? [] : ["--experimental-websocket", "--no-warnings"],
  });
  return new Promise((resolve, reject) => {
    worker.on("error", reject).once("message", (isConnected) => {
      worker.on("message", (data) => (data ? onMessage(data) : onClose()));
      if (!isConnected) return reject(worker.unref());
      resolve({
        send: (request) => worker.postMessage({ request }, [request.buffer]),
        sendAndWait(request) {
          Atomics.store(hasReplied, 0, 0);
          worker.postMessage({ request, isAwaited: true }, [request.buffer]);
          Atomics.wait(hasReplied, 0, 0);
          return receiveMessageOnPort(replies)?.message;
        },
        keepAlive: (isWaiting) => (isWaiting ? worker.ref() : worker.unref()),
      });
    });
  });
}

const server = new URL(import.meta.url).searchParams.get("server");
const settings = await fetch(`${server}settings.json`)
  .then((response) => response.json())
  .catch(() => {
    throw new Error("nnapi serve cannot be reached; start it, and use the --import that it prints");
  });
install(settings, connectFromNode);
