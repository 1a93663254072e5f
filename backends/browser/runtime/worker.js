// The thread that loads an exported model and runs it, for model.js.

import { download } from "./download.js";
import { Loader } from "./loader.js";
import { connectToParent } from "./platform.js";
import { failure } from "./runner.js";
import { openWasm } from "./wasm.js";
import { openWebGPU } from "./webgpu.js";

/** @type {import("./loader.js").Openers} */
const OPENERS = {
  async webgpu(_, { backend }) {
    const runner = await openWebGPU();
    if (backend !== "auto" || !runner.info.isSoftware) return runner;
    runner.close();
    throw failure("NotSupportedError", `its adapter, ${runner.info.adapter}, is software`);
  },
  wasm: ({ binaries }, { threads }) =>
    openWasm({ binary: (variant) => download(binaries[variant]), threads }),
};

const post = connectToParent((call) => loader.answer(call));
const loader = new Loader(OPENERS, post);
