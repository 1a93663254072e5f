"""Speak phonemes to a WAV file with a Piper voice.

python examples/speak.py hello.wav "PHONEMES"

The phonemes are in IPA, as `espeak-ng -q --ipa "Hello, world."` prints them.
"""

import argparse
import json
import unicodedata
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import nnapi

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "həlˈoʊ, wˈɜːld. ðɪs vˈɔɪs ɹˈʌnz ˈɛniwˌɛɹ."  # noqa: RUF001


def phoneme_ids(table, phonemes):
    """Between the marks for the start and the end, with a blank after each."""
    symbols = unicodedata.normalize("NFD", " ".join(phonemes.split()))
    if unknown := sorted(set(symbols) - table.keys()):
        raise ValueError(f"the voice has no phoneme {unknown[0]!r}")
    return [it for symbol in f"^{symbols}" for it in table[symbol] + table["_"]] + table["$"]


def speak(context, phonemes, seed=None):
    """The samples, from -1 to 1, and their rate."""
    voice = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    ids = phoneme_ids(voice["phoneme_id_map"], phonemes)
    scales = [voice["inference"][it] for it in ("noise_scale", "length_scale", "noise_w")]
    model = nnapi.load_onnx(f"hf://{REPOSITORY}/{VOICE}", context)
    outputs = model.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales}, seed=seed)
    return outputs["output"].ravel(), voice["audio"]["sample_rate"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="the WAV file to write")
    parser.add_argument("phonemes", nargs="?", default=PHONEMES)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seed", type=int, help="for the same intonation at each run")
    arguments = parser.parse_args()
    with nnapi.create_context(arguments.backend) as context:
        try:
            samples, rate = speak(context, arguments.phonemes, arguments.seed)
        except ValueError as error:
            parser.error(str(error))
    with wave.open(arguments.output, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes(np.rint(samples * 32767).astype(np.int16).tobytes())
    print(f"{arguments.output}: {len(samples) / rate:.1f} s")


if __name__ == "__main__":
    main()
