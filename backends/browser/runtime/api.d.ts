// The types of an exported model. Its own model.d.ts adds the names of its inputs and outputs.

type Float16s = typeof globalThis extends { Float16Array: { prototype: infer T } } ? T : never;

/** The array that holds each data type. */
export interface Arrays {
  float32: Float32Array;
  /** Where the engine has no `Float16Array`, outputs are the bits. Inputs may be either. */
  float16: Float16s | Uint16Array;
  float64: Float64Array;
  bfloat16: Float32Array;
  /** Two elements to a byte, the first in the low bits, as in WebNN. */
  int4: Uint8Array;
  uint4: Uint8Array;
  int8: Int8Array;
  uint8: Uint8Array | Uint8ClampedArray;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  /** Zeros and ones. */
  bool: Uint8Array;
}

export type DataType = keyof Arrays;

export interface Input<T extends DataType = DataType> {
  /** In row-major order. It is copied at once, so it can be reused while the model runs. */
  data: Arrays[T];
  shape: readonly number[];
}

export interface Output<T extends DataType = DataType> {
  data: Arrays[T];
  shape: number[];
  dataType: T;
}

export interface TensorInfo {
  name: string;
  shape: number[];
  dataType: DataType;
}

export type Backend = "webgpu" | "wasm" | "webnn";

export interface LoadOptions {
  /** `"auto"`, the default, takes a hardware GPU if there is one, else WASM. */
  backend?: "auto" | Backend;
  /** For WASM. By default one for each core, up to 8; always one if the page is not isolated. */
  threads?: number;
  /** Called as the weights arrive, with counts of bytes. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
}

export interface Info {
  /** One line, such as "relaxed-simd-threads on 4 threads". */
  description: string;
  /** Why each better backend was passed over, and why each missing feature is missing. */
  reasons: Record<string, string>;
  [detail: string]: unknown;
}

export interface Step {
  kernel: string;
  /** The labels of the graph's nodes whose work it does. */
  nodes: string;
  flops: number;
  seconds: number;
}

export interface StreamOptions {
  /** `{ output name: input name }`. A decoder's export carries its cache by default. */
  carry?: Record<string, string>;
  /** The most tokens that the cache may hold, up to the export's own capacity. */
  capacity?: number;
}

export interface Stream<Inputs = Record<string, Input>, Outputs = Record<string, Output>> {
  /** As the model's `run`, less what is carried. If it fails, the state is as it was. */
  run(inputs: Partial<Inputs>): Promise<Outputs>;
  /** Forgets every step that was asked for before. */
  reset(): void;
  destroy(): void;
}

export interface Model<Inputs = Record<string, Input>, Outputs = Record<string, Output>> {
  readonly backend: Backend;
  /** What was detected and chosen, and why. */
  readonly info: Info;
  /** The sizes that were exported. */
  readonly sizes: { inputs: TensorInfo[]; outputs: TensorInfo[] }[];
  /** Calls run in the order made, off the calling thread. */
  run(inputs: Inputs): Promise<Outputs>;
  /** Runs that keep some outputs on the device, as inputs of the next. */
  stream(options?: StreamOptions): Stream<Inputs, Outputs>;
  /** Runs once, timing each step. */
  profile(inputs: Inputs): Promise<Step[]>;
  /** Frees the memory and the threads. Runs that have not finished are rejected. */
  destroy(): void;
}
