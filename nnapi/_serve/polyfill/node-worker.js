// The worker of node.js. Its messages are `true` once it has connected, replies, and `null` last.

import { parentPort, workerData } from "node:worker_threads";

const { url, replyPort, hasReplied } = workerData;
const parent = /** @type {import("node:worker_threads").MessagePort} */ (parentPort);
const socket = new WebSocket(`${url.replace("http", "ws")}socket`);
socket.binaryType = "arraybuffer";
socket.onerror = socket.onclose = () => parent.postMessage(null);

socket.onmessage = ({ data: key }) => {
  socket.onmessage = ({ data }) => parent.postMessage(data, [data]);
  parent.on("message", async ({ request, isAwaited }) => {
    if (!isAwaited) return socket.send(request);
    const reply = fetch(`${url}calls/${key}`, { method: "POST", body: request });
    replyPort.postMessage(await reply.then((it) => it.text()).catch(() => ""));
    Atomics.store(hasReplied, 0, 1);
    Atomics.notify(hasReplied, 0);
  });
  parent.postMessage(true);
};
