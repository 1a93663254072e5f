// Runs each file of tests in a new frame or worker, for runner.py.

/** @type {typeof import("../../../backends/browser/page/calls.js")} */
const { answerCalls } = await import(new URL("../page/calls.js", import.meta.url).href);

/** @param {string} path */
const inCheckout = (path) => `../checkout/${path.split("/").map(encodeURIComponent).join("/")}`;

answerCalls({
  async run({ polyfill, harness, scripts, path, query, scope }) {
    const sources = [
      polyfill,
      inCheckout(harness),
      "report.js",
      ...[...scripts, path].map(inCheckout),
    ];
    const suffix = `${query}#${encodeURIComponent(JSON.stringify(sources))}`;
    const worker = scope === "worker" ? new Worker(`scope.js${suffix}`) : undefined;
    const frame = document.createElement("iframe");
    if (!worker) document.body.append(Object.assign(frame, { src: `frame.html${suffix}` }));
    const results = await new Promise((resolve) => {
      (worker ?? window).onmessage = (/** @type {MessageEvent} */ { data }) => {
        if (data.results) resolve(data.results);
      };
    });
    worker?.terminate();
    frame.remove();
    return { body: results };
  },
});

export {};
