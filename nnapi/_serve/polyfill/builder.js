// MLGraphBuilder, whose operators come from Python's table, and its operands.

import { contexts, graphs, idFor, MLGraph, newResource, requestOf, tensors } from "./context.js";
import {
  illegalConstructor,
  isSequence,
  Slots,
  toBufferSource,
  toDescriptor,
  toDictionary,
  toDouble,
  toInteger,
  toMLNumber,
  toRecord,
  toSequence,
  toText,
} from "./webidl.js";

/** @import { Descriptor, Resource } from "./context.js" */

/** @typedef {Resource & {operandCount: number, mayHaveBuilt: boolean}} BuilderState */
/** @typedef {Descriptor & {builder: BuilderState, index: number}} OperandState */
/** @typedef {{name: string, kind: string}} Parameter */
/** @typedef {{positional: Parameter[], options: Parameter[], returnsList: boolean}} Signature */

/** @type {Slots<BuilderState>} */
const builders = new Slots("MLGraphBuilder");
/** @type {Slots<OperandState>} */
const operands = new Slots("MLOperand");

/** By the kinds of _graph/operators/idl.py. @type {Record<string, (value: any) => unknown>} */
const CONVERTERS = {
  boolean: Boolean,
  double: toDouble,
  doubles: (value) => toSequence(value, toDouble),
  integer: toInteger,
  integers: (value) => toSequence(value, toInteger),
  integerOrIntegers: (value) => (isSequence(value) ? CONVERTERS.integers : toInteger)(value),
  number: toMLNumber,
  string: toText,
  strings: (value) => toSequence(value, toText),
};

/** @param {BuilderState} user @param {OperandState} operand */
const referenceTo = (user, { builder, index }) => [idFor(user, builder), index];

/**
 * @param {BuilderState} builder
 * @param {string} method
 * @param {object} given
 * @param {{bytes?: Uint8Array, likeness?: unknown[]}} [details] As for `connection.ask`.
 * @returns {MLOperand[]}
 */
function addOperands(builder, method, given, { bytes, likeness } = {}) {
  const call = { method, context: builder.context, builder: builder.id, arguments: given };
  const details = { bytes, likeness: builder.mayHaveBuilt ? undefined : likeness };
  return builder.connection.ask(call, details).map((/** @type {Descriptor} */ descriptor) => {
    const state = { ...toDescriptor(descriptor), builder, index: builder.operandCount++ };
    return operands.attach(Object.create(MLOperand.prototype), state);
  });
}

export class MLOperand {
  constructor() {
    illegalConstructor();
  }

  get dataType() {
    return operands.of(this).dataType;
  }

  get shape() {
    return operands.of(this).shape;
  }
}

export class MLGraphBuilder {
  /** @param {any} context */
  constructor(context) {
    const state = Object.assign(newResource(contexts.of(context)), {
      operandCount: 0,
      mayHaveBuilt: false,
    });
    const call = { method: "createBuilder", context: state.context, id: state.id };
    state.connection.ask(call, { likeness: [] });
    builders.attach(this, state);
  }

  /** @param {any} name @param {any} descriptor */
  input(name, descriptor) {
    const given = { name: toText(name), ...toDescriptor(descriptor) };
    return addOperands(builders.of(this), "input", given)[0];
  }

  /** @param {any} what A tensor, a descriptor or a data type. @param {any[]} data */
  constant(what, ...data) {
    const builder = builders.of(this);
    if (!data.length) {
      return addOperands(builder, "constant", { tensor: idFor(builder, tensors.of(what)) })[0];
    }
    if (Object(what) !== what) {
      const given = { dataType: toText(what), value: toMLNumber(data[0]) };
      return addOperands(builder, "constant", given, { likeness: [given] })[0];
    }
    const { bytes, view } = toBufferSource(data[0]);
    const given = { ...toDescriptor(what), view };
    return addOperands(builder, "constant", given, { bytes, likeness: [given, bytes.length] })[0];
  }

  /** @param {any} outputs */
  async build(outputs) {
    const builder = builders.of(this);
    const named = toRecord(outputs, (it) => referenceTo(builder, operands.of(it)));
    const graph = newResource(builder.owner);
    builder.mayHaveBuilt = true; // only Python knows whether it can still take operators
    await requestOf(graph, { method: "build", builder: builder.id, id: graph.id, outputs: named });
    return graphs.attach(Object.create(MLGraph.prototype), graph);
  }
}

/**
 * @param {BuilderState} builder
 * @param {string} method
 * @param {Signature} signature
 * @param {any[]} values
 */
function addOperator(builder, method, { positional, options }, values) {
  /** @type {Record<string, unknown>} */
  const given = {};
  /** @type {unknown[]} */
  const likeness = [];

  /** @param {Parameter} parameter @param {any} value */
  function take({ name, kind }, value) {
    /** @param {any} item */
    function operand(item) {
      const state = operands.of(item);
      likeness.push([name, state.builder === builder, state.dataType, state.shape]);
      return referenceTo(builder, state);
    }
    try {
      if (kind === "operand") given[name] = operand(value);
      else if (kind === "operands") given[name] = toSequence(value, operand);
      else given[name] = CONVERTERS[kind](value);
    } catch (error) {
      if (error instanceof TypeError) error.message = `${method}: ${name}: ${error.message}`;
      throw error;
    }
    if (kind in CONVERTERS) likeness.push([name, given[name]]);
  }

  for (const [i, parameter] of positional.entries()) take(parameter, values[i]);
  const dictionary = toDictionary(values[positional.length]);
  for (const parameter of options) {
    const value = dictionary[parameter.name];
    if (value !== undefined) take(parameter, value);
  }
  if (dictionary.label !== undefined) given.label = toText(dictionary.label);
  return addOperands(builder, method, given, { likeness });
}

/** @param {Record<string, Signature>} methods */
export function defineOperators(methods) {
  for (const [name, signature] of Object.entries(methods)) {
    const { [name]: method } = {
      /** @param {any[]} values */
      [name](...values) {
        const outputs = addOperator(builders.of(this), name, signature, values);
        return signature.returnsList ? outputs : outputs[0];
      },
    };
    Object.defineProperty(method, "length", { value: signature.positional.length });
    Object.defineProperty(MLGraphBuilder.prototype, name, {
      value: method,
      writable: true,
      configurable: true,
    });
  }
}
