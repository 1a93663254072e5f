// In place of WPT's testharnessreport.js: gives runner.js the results. A classic script.

{
  const MILLISECONDS_PER_TEST = 300_000; // a software GPU takes longer than the harness allows
  /** @typedef {{name: string, status: number, message: string | null}} Outcome */
  /** @type {any} */
  const harness = self;
  harness.setup({ output: false, explicit_timeout: true });

  let timer = setTimeout(harness.timeout, MILLISECONDS_PER_TEST);
  harness.add_result_callback(() => {
    clearTimeout(timer);
    timer = setTimeout(harness.timeout, MILLISECONDS_PER_TEST);
  });

  /** @param {Outcome} outcome */
  const failureOf = ({ status, message }) => (status ? message || "it did not finish" : null);

  harness.add_completion_callback((/** @type {Outcome[]} */ tests, /** @type {Outcome} */ file) => {
    const results = tests.map((test) => [test.name, failureOf(test)]);
    if (file.status) results.push(["the file as a whole", failureOf(file)]);
    (harness.parent ?? harness).postMessage({ results });
  });
}
