// META: global=window,dedicatedworker,serviceworker
// META: variant=?cpu
// META: variant=?npu
// META: script=../resources/helpers.js

promise_test(() => expectResult("roundEven", 2.5, 2), `ties, ${location.search}`);
promise_test(() => expectResult("roundEven", 0.5, 1), "a wrong expectation");
