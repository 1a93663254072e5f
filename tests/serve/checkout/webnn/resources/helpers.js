self.expectResult = async (operator, value, expected) => {
  const context = await navigator.ml.createContext();
  const builder = new MLGraphBuilder(context);
  const graph = await builder.build({ y: builder[operator](builder.constant("float32", value)) });
  const y = await context.createTensor({ dataType: "float32", shape: [], readable: true });
  context.dispatch(graph, {}, { y });
  const [actual] = new Float32Array(await context.readTensor(y));
  if (actual !== expected) throw new Error(`expected ${expected} but got ${actual}`);
};
