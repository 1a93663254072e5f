"""Transcribe a WAV file with Whisper-tiny, and print the text as it comes.

python examples/transcribe.py speech.wav

The encoder runs once for each 30 seconds. The decoder is a stream, which makes its cross-attention
cache at the first step.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import soxr
from tokenizing import find, load_tokenizer, pieces, require, settings

import nnapi

REPOSITORY = "Xenova/whisper-tiny"
RATE = 16_000
WINDOW = 30 * RATE  # the samples that the encoder takes
FRAME, HOP = 400, 160


def read_audio(path):
    """One channel at Whisper's rate."""
    with Path(path).open("rb") as file:
        try:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"cannot read {str(path)!r} as sound: {error.error_string}") from None
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def windows(samples):
    """Each is cut at the quietest tenth of its last five seconds, so as not to split a word."""
    while len(samples) > WINDOW:
        tenths = samples[WINDOW - 5 * RATE : WINDOW].reshape(50, -1)
        end = WINDOW - 5 * RATE + int((tenths.std(axis=1).argmin() + 0.5) * tenths.shape[1])
        yield samples[:end]
        samples = samples[end:]
    yield samples


def mel_filters(count):
    """Triangles of equal area on Slaney's mel scale: linear to 1 kHz, and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    slopes = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return np.maximum(slopes, 0) * 2 / (high - low)


def log_mel(samples, count):
    """The spectrogram of one window, as Whisper was trained on it."""
    padded = np.pad(np.pad(samples, (0, WINDOW - len(samples))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    logs = np.log10(np.maximum(mel_filters(count) @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) / 4 + 1).astype(np.float32)


class Whisper:
    def __init__(self, context, home=REPOSITORY):
        self.tokenizer = load_tokenizer(home)
        self.config = settings(home, "generation_config.json")
        self.bands = settings(home, "preprocessor_config.json").get("feature_size", 80)
        self.encoder, self.decoder = (
            nnapi.load_onnx(find(home, f"onnx/{name}") or require(home, name), context)
            for name in ("encoder_model.onnx", "decoder_model_merged.onnx")
        )

    def transcribe(self, samples, language=None):
        """The pieces of the text. By default the language is detected in each window."""
        languages = self.config.get("lang_to_id", {})
        if language:
            if (name := f"<|{language}|>") not in languages:
                raise ValueError(f"the model has no language {language!r}; give a code such as en")
            languages = {name: languages[name]}
        for window in filter(np.any, windows(samples)):  # Whisper finds words even in silence
            outputs = self.encoder.run({"input_features": log_mel(window, self.bands)[None]})
            tokens = self._tokens(outputs["last_hidden_state"], list(languages.values()))
            yield from pieces(self.tokenizer, tokens)

    def _tokens(self, states, languages):
        config = self.config
        with self.decoder.stream() as stream:

            def after(token):
                inputs = {"input_ids": [[token]], "encoder_hidden_states": states}
                return stream.run(inputs)["logits"][0, -1]

            logits = after(config["decoder_start_token_id"])
            if languages:
                after(max(languages, key=logits.__getitem__))
                after(config["task_to_id"]["transcribe"])
            logits = after(config["no_timestamps_token_id"])
            logits[config["begin_suppress_tokens"]] = -np.inf
            for _ in range(config["max_length"] - 4):
                logits[config["suppress_tokens"]] = -np.inf
                if (token := int(logits.argmax())) == config["eos_token_id"]:
                    return
                yield token
                logits = after(token)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound", help="a WAV file, of any rate and channels; or FLAC, Ogg or MP3")
    parser.add_argument("--model", default=REPOSITORY, help="a repository, or optimum's folder")
    parser.add_argument("--language", help="a code such as en; by default it is detected")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    try:
        samples = read_audio(arguments.sound)
        with nnapi.create_context(arguments.backend) as context:
            for piece in Whisper(context, arguments.model).transcribe(samples, arguments.language):
                print(piece, end="", flush=True)
    except (OSError, TypeError, ValueError, nnapi.MLError) as error:
        parser.error(str(error))
    print()


if __name__ == "__main__":
    main()
