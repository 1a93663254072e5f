import classify
import embed
import generate
from PIL import Image
from skimage.data import chelsea

from support.processes import python


def test_classify_calls_chelsea_a_cat_on_every_backend(tmp_path):
    Image.fromarray(chelsea()).save(tmp_path / "chelsea.png")
    done = python(classify.__file__, tmp_path / "chelsea.png")
    lines = done.stdout.splitlines()
    assert [line.split(":")[0] for line in lines[::6]] == ["onnxruntime", "wasm", "webgpu"], done
    assert all("cat" in best for best in lines[1::6])


def test_embed_finds_the_sentences_that_mean_the_same(backend_context):
    cat, kitten, stocks = embed.embed(backend_context, embed.SENTENCES)
    assert cat @ kitten > 0.5 > 0.2 > cat @ stocks


def test_generate_gives_the_same_text_on_every_backend(backend_context):
    # The continuation is that of the transformers library, decoding greedily.
    expected = "The best way to learn about the game is to play"
    assert generate.complete(backend_context, "The best way to learn", 6) == expected
