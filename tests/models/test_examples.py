import classify
import embed
import soundfile
import speak
import transcribe
from PIL import Image
from skimage.data import chelsea

import nnapi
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


def test_whisper_hears_what_piper_says(tmp_path):
    with nnapi.create_context("wasm") as context:
        soundfile.write(tmp_path / "hello.wav", *speak.speak(context, speak.PHONEMES, seed=0))
        samples = transcribe.read_audio(tmp_path / "hello.wav")
        text = "".join(transcribe.Whisper(context).transcribe(samples))
    assert text.endswith("This voice runs anywhere.")
