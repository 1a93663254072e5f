"""Valid models that WebNN cannot express."""

import pytest

import nnapi


def test_one_error_lists_every_operator_with_a_count_and_a_node(load):
    with pytest.raises(nnapi.NotSupportedError) as raised:
        load("""g (float[3] x) => (float[N] a, float[N] b, float[3] c, float[3] d) {
            [find] a = StringNormalizer(x)
            b = StringNormalizer(c)
            c = local.Custom(x)
            [stretch] d = Relu<stretch=2>(x)
        }""")
    assert sorted(str(raised.value).splitlines()[1:]) == [
        "  Relu (1 node, 'stretch'): the attribute 'stretch' is not supported",
        "  StringNormalizer (2 nodes, such as 'find'): no WebNN equivalent",
        "  local.Custom (1 node, 'Custom c'): an operator of another domain",
    ]


def test_what_only_specialising_finds_is_listed_together_too(load):
    model = load("""g (float[1,1,2,2] x) => (float[1,1,2,2] a, float[1,1,2,2] b) {
        wide = Cast<to=17>(x)
        a = Cast<to=1>(wide)
        b = MaxPool<kernel_shape=[1,1], auto_pad="MIRROR">(x)
    }""")
    with pytest.raises(nnapi.NotSupportedError, match=r"(?s)Cast.*float8.*MaxPool.*'MIRROR'"):
        model.graph()


def test_a_node_that_no_output_needs_is_not_held_against_the_model(load):
    model = load("g (float[1] x) => (float[1] y) { unused = local.F(x) y = Neg(x) }")
    assert model.run({"x": [2]})["y"] == -2


@pytest.mark.parametrize(
    ("signature", "opset", "message"),
    [
        ("(string[1] x) => (string[1] y)", 21, "the input 'x' is str"),
        ("(seq(float[1]) x) => (seq(float[1]) y)", 21, "the input 'x' is of sequence type"),
        ("(float[1] x) => (float[1] y)", 999, "opset 999 is newer"),
    ],
)
def test_types_and_opsets_beyond_reach(load, signature, opset, message):
    with pytest.raises(nnapi.NotSupportedError, match=message):
        load(f"g {signature} {{ y = Identity(x) }}", opset=opset)


@pytest.mark.parametrize(("rows", "op"), [(40_000, "MatMul"), ("N", "Add")])
def test_a_computed_tensor_past_the_size_limit(load, rows, op):
    model = load(f"g (float[{rows},1] x) => (float[?,?] y) {{ t = Transpose(x) y = {op}(x, t) }}")
    with pytest.raises(nnapi.NotSupportedError, match=f"{op} .* the limit is 2,147,483,647"):
        model.graph({"x": [40_000, 1]})


def test_a_resize_past_the_limit(load):
    text = "g (float[1] x) => (float[?] y) <int64[1] n = {268435456}> { y = Resize(x, , , n) }"
    with pytest.raises(nnapi.NotSupportedError, match="the limit is 67,108,864"):
        load(text).graph()


def test_memory_that_runs_out_during_the_import(load, monkeypatch):
    def exhausted(*arguments):
        raise MemoryError("none left")

    monkeypatch.setattr("numpy.eye", exhausted)
    with pytest.raises(nnapi.OperationError, match="out of memory at the node 'EyeLike y'"):
        load("g (float[2,2] x) => (float[2,2] y) { y = EyeLike(x) }").graph()
