// META: script=/webnn/resources/helpers.js

promise_test(() => expectResult("neg", 1, -1), "before the error");
throw new Error("it stops here");
