// Just enough of a harness, with the interface of WPT's, to test the runner.

{
  const tests = [];
  const file = { status: 0, message: null };
  let queue = Promise.resolve();
  let report;

  Object.assign(self, {
    setup() {},
    timeout() {},
    add_result_callback() {},
    add_completion_callback(callback) {
      report = callback;
    },
    promise_test(body, name) {
      queue = queue.then(body).then(
        () => tests.push({ name, status: 0, message: null }),
        (error) => tests.push({ name, status: 1, message: error.message }),
      );
    },
    done: () => queue.then(() => report(tests, file)),
  });
  addEventListener("load", done);
  addEventListener("error", ({ message }) => Object.assign(file, { status: 1, message }));
}
