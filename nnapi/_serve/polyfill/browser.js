// How a page or a worker reaches Python.

/** @type {import("./connection.js").Connect} */
export function connectFromBrowser(url, onMessage, onClose) {
  const socket = new WebSocket(`${url.replace("http", "ws")}socket`);
  socket.binaryType = "arraybuffer";
  return new Promise((resolve, reject) => {
    socket.onclose = reject;
    socket.onmessage = ({ data: key }) => {
      socket.onmessage = ({ data }) => onMessage(data);
      socket.onclose = onClose;
      resolve({
        send: (request) => socket.send(request),
        sendAndWait(request) {
          const post = new XMLHttpRequest(); // the only way for a page to wait
          post.open("POST", `${url}calls/${key}`, false);
          post.send(request);
          return post.responseText;
        },
        keepAlive() {},
      });
    };
  });
}
