// A plain WebNN program. It reports what it saw, for test_polyfill.py to judge.

const vector = { dataType: "float32", shape: [2] };
const open = { ...vector, readable: true, writable: true };

function thrownBy(work) {
  try {
    work();
    return "nothing";
  } catch (error) {
    return error instanceof TypeError || error instanceof DOMException ? error.name : `${error}`;
  }
}

const rejectionOf = (promise) =>
  promise.then(
    () => "nothing",
    (error) => error.name,
  );

async function floats(context, tensor) {
  return [...new Float32Array(await context.readTensor(tensor))];
}

function doubler(context) {
  const builder = new MLGraphBuilder(context);
  const x = builder.input("x", vector);
  return builder.build({ y: builder.mul(x, builder.constant("float32", 2)) });
}

async function builderErrors(context) {
  const [builder, other] = [new MLGraphBuilder(context), new MLGraphBuilder(context)];
  const [x, foreign] = [builder.input("x", vector), other.input("x", vector)];
  const y = builder.relu(x);
  const seen = {
    shape: builder.split(builder.concat([x, y], "0"), [1, 3.9]).map((it) => it.shape),
    isFrozen: Object.isFrozen(y.shape) && y instanceof MLOperand,
    foreign: thrownBy(() => builder.relu(foreign)),
    notAnOperand: thrownBy(() => builder.relu({})),
    negativeAxis: thrownBy(() => builder.softmax(x, -1)),
    wrongArray: thrownBy(() => builder.constant(vector, new Int32Array(2))),
    illegalConstructor: thrownBy(() => new MLOperand()),
    inputAsOutput: await rejectionOf(builder.build({ x })),
  };
  try {
    builder.reshape(x, [3], { label: "mine" });
  } catch (error) {
    seen.label = error.message.split(":")[0];
  }
  const pending = builder.build({ y });
  seen.afterBuild = thrownBy(() => builder.relu(x));
  await pending;
  return seen;
}

async function numbers(context) {
  const builder = new MLGraphBuilder(context);
  const data = BigInt64Array.of(-(2n ** 62n), 2n ** 62n + 5n);
  const integers = builder.constant({ dataType: "int64", shape: [2] }, data);
  data.fill(0n);
  const nibbles = (byte) => builder.constant({ dataType: "int4", shape: [2] }, Uint8Array.of(byte));
  const scale = builder.constant(vector, Float32Array.of(1, 0.5));
  const graph = await builder.build({
    clamped: builder.clamp(integers, { maxValue: 2n ** 62n + 1n }),
    widened: builder.dequantizeLinear(nibbles(0x7f), scale, nibbles(0x10)),
    infinite: builder.div(scale, builder.constant("float32", -0)),
  });
  const clamped = await context.createTensor({ dataType: "int64", shape: [2], readable: true });
  const [widened, infinite] = await Promise.all([open, open].map((it) => context.createTensor(it)));
  context.dispatch(graph, {}, { clamped, widened, infinite });
  await context.readTensor(clamped, data);
  const results = [data, await floats(context, widened), await floats(context, infinite)];
  return results.map(String);
}

async function ordering(context) {
  const graph = await doubler(context);
  const [x, y] = [await context.createTensor(open), await context.createTensor(open)];
  const data = new Float32Array(2);
  const reads = [];
  for (let round = 1; round <= 4; round++) {
    context.writeTensor(x, data.fill(round));
    context.dispatch(graph, { x }, { y });
    context.dispatch(graph, { x: y }, { y: x });
    reads.push(floats(context, x));
    await Promise.resolve(); // so that these are on their way when the next call waits
    new MLGraphBuilder(context).input("x", vector);
  }
  return (await Promise.all(reads)).map(([first]) => first);
}

/** Each of these follows a call like it that was accepted. */
async function lifetimes() {
  const [context, other] = [await navigator.ml.createContext(), await navigator.ml.createContext()];
  const graph = await doubler(context);
  const [x, y, spare] = await Promise.all([open, open, open].map((it) => context.createTensor(it)));
  const foreign = await other.createTensor(open);
  context.writeTensor(x, new Float32Array(2));
  context.dispatch(graph, { x }, { y });
  const pendingRead = rejectionOf(context.readTensor(spare));
  spare.destroy();
  const seen = {
    shortWrite: thrownBy(() => context.writeTensor(x, new Float32Array(1))),
    foreignWrite: thrownBy(() => context.writeTensor(foreign, new Float32Array(2))),
    destroyedWrite: thrownBy(() => context.writeTensor(spare, new Float32Array(2))),
    boundTwice: thrownBy(() => context.dispatch(graph, { x }, { y: x })),
    wrongName: thrownBy(() => context.dispatch(graph, { z: x }, { y })),
    destroyedInput: thrownBy(() => context.dispatch(graph, { x: spare }, { y })),
    pendingRead: await pendingRead,
  };
  graph.destroy();
  seen.destroyedGraph = thrownBy(() => context.dispatch(graph, { x }, { y }));
  context.destroy();
  seen.destroyedContext = thrownBy(() => new MLGraphBuilder(context));
  seen.lost = (await context.lost).message;
  seen.otherLives = await floats(other, foreign);
  return seen;
}

export async function run() {
  const context = await navigator.ml.createContext({ powerPreference: "low-power" });
  return {
    badOption: await rejectionOf(navigator.ml.createContext({ powerPreference: "some" })),
    gatherRanks: context.opSupportLimits().gatherND.indices.rankRange,
    builder: await builderErrors(context),
    numbers: await numbers(context),
    ordering: await ordering(context),
    lifetimes: await lifetimes(),
  };
}
