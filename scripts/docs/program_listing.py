"""A compiled program as text, one step to a line."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields

from nnapi._compiler.expression import Expression
from nnapi._compiler.program import Epilogue, Map, Program, Step
from nnapi._compiler.quantized import Quantization, Quantized
from nnapi._compiler.view import Buffer, View

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def _is_named(argument: str) -> bool:
    return "=" in argument


def listing(program: Program) -> str:
    names = {buffer: name for name, buffer in {**program.inputs, **program.outputs}.items()}
    counts: Counter[str] = Counter()

    def name_of(buffer: Buffer) -> str:
        if buffer not in names:
            counts[prefix := "c" if buffer.constant else "t"] += 1
            names[buffer] = f"{prefix}{counts[prefix]}"
        return names[buffer]

    def show(it: object, *, nested: bool = False) -> str:
        match it:
            case View():
                return name_of(it.buffer)
            case Quantized():
                return f"{it.bits}-bit {show(it.codes)}"
            case Quantization():
                return it.data_type
            case Expression(op="load" | "literal"):
                return show(it.value)
            case Expression(op=op) if op in _SIGNS:
                text = f" {_SIGNS[op]} ".join(show(term, nested=True) for term in it.arguments)
                return f"({text})" if nested else text
            case Expression():
                return f"{it.op}({', '.join(map(show, it.arguments))})"
            case Map():
                return f"Map({show(it.expression)})"
            case Step():
                return f"{type(it).__name__}({', '.join(sorted(arguments(it), key=_is_named))})"
            case float():
                return f"{it:g}"
        return str(it)

    def arguments(step: Step | Epilogue) -> Iterator[str]:
        """The fields that are set, with the optional ones by name."""
        for field in fields(step):
            value = getattr(step, field.name)
            if isinstance(value, Epilogue):
                yield from arguments(value)
            elif field.name not in ("output", "nodes") and value != field.default:
                is_operand = isinstance(value, View | Quantized) and field.default is not None
                yield show(value) if is_operand else f"{field.name}={show(value)}"

    return "\n".join(
        f"  {show(step.output)}{list(step.output.shape)} = {show(step)}" for step in program.steps
    )
