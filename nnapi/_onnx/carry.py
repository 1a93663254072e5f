"""Which of a model's outputs feed which of its inputs at the next step, and how those start."""

from collections.abc import Collection, Mapping

from nnapi._graph.data_types import Shape
from nnapi._onnx.signature import TensorSpec, symbolic_sizes

Specs = Mapping[str, TensorSpec]

CACHE_BRANCH = "use_cache_branch"  # of optimum's merged decoders: false at the first step only
_PAST = ("past_key_values", "past_key_value", "past")
_PRESENT = ("present_key_values", "present_key_value", "presents", "present")


def _by_suffix(names: Collection[str], prefixes: Collection[str]) -> dict[str, str]:
    found = {}
    for name in names:
        if prefix := next((it for it in prefixes if name.startswith(it)), None):
            found[name.removeprefix(prefix).replace(".", "_")] = name
    return found


def usual_carry(inputs: Specs, outputs: Specs) -> dict[str, str]:
    """Each `present*` output, with the `past*` input whose name ends alike."""
    pasts, presents = _by_suffix(inputs, _PAST), _by_suffix(outputs, _PRESENT)
    return {name: pasts[suffix] for suffix, name in presents.items() if suffix in pasts}


def is_cross_attention(name: str) -> bool:
    """Whether the input is a cache of an encoder's output, which is made once and does not grow."""
    return name.startswith(_PAST) and ".encoder." in name


def checked_carry(carry: Mapping[str, str] | None, inputs: Specs, outputs: Specs) -> dict[str, str]:
    if carry is None and not (carry := usual_carry(inputs, outputs)):
        raise TypeError(
            "the model has no present* output with a past* input; "
            "say what to carry with carry={output name: input name}"
        )
    if not isinstance(carry, Mapping):
        raise TypeError(f"carry must map output names to input names, not {type(carry).__name__}")
    for output, name in carry.items():
        for role, given, known in (("output", output, outputs), ("input", name, inputs)):
            if not isinstance(given, str) or given not in known:
                raise TypeError(f"carry: unknown {role} {given!r}; the model has {list(known)}")
        if (made := outputs[output].data_type) != (taken := inputs[name].data_type):
            raise TypeError(f"carry: the output {output!r} is {made}, but {name!r} takes {taken}")
    if len(set(carry.values())) < len(carry):
        raise TypeError("carry: two outputs feed one input")
    return dict(carry)


def batch_axes(inputs: Specs, carried: Collection[str]) -> set[tuple[str, int]]:
    """The axes that have the name of the first axis of the first input that is not carried."""
    first = next((it.shape for name, it in inputs.items() if name not in carried and it.shape), ())
    return {
        (name, axis)
        for name, spec in inputs.items()
        for axis, size in enumerate(spec.shape or ())
        if len(first) > 1 and isinstance(size, str) and size == first[0]
    }


def first_shape(name: str, inputs: Specs, given: Mapping[str, Shape]) -> Shape:
    """Of a carried input. A named size that no other input settles is 0, so a cache is empty.

    An unnamed size is taken for the batch, except after the first axis of a `past*` input.
    """
    if (declared := inputs[name].shape) is None:
        raise TypeError(f"the file states no shape for {name!r}; give its value at the first step")
    sizes, rows = symbolic_sizes(inputs, given), next((it[0] for it in given.values() if it), 1)
    shape = []
    for axis, size in enumerate(declared):
        if size is None:
            shape.append(0 if axis and name.startswith(_PAST) else rows)
        else:
            shape.append(sizes.get(size, 0) if isinstance(size, str) else size)
    return tuple(shape)
