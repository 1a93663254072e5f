// Gives a frame or a worker what WPT's own server would, and loads the scripts that runner.js
// lists in its address. A classic script, as the tests are.

{
  /** @type {any} */
  const scope = self;
  const isWorker = "importScripts" in scope;
  scope.GLOBAL = {
    isWindow: () => !isWorker,
    isWorker: () => isWorker,
    isShadowRealm: () => false,
  };

  // The tests expect the checkout at the server's root.
  const fetchAnywhere = scope.fetch;
  scope.fetch = (/** @type {any} */ url, /** @type {any} */ options) =>
    fetchAnywhere(`${url}`.startsWith("/") ? `../checkout${url}` : url, options);

  /** @type {string[]} */
  const sources = JSON.parse(decodeURIComponent(location.hash.slice(1)));
  if (isWorker) {
    scope.importScripts(...sources);
    scope.done();
  } else {
    for (const source of sources) document.write(`<script src="${source}"></script>`);
  }
}
