"""Exports the small seeded models beside this file. Tests only read them.

python make.py t5 llama    # needs torch, onnxscript and transformers
python make.py genai       # needs onnxruntime-genai, and the transformers that its builder asks for
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers
from onnxruntime.transformers.onnx_model import OnnxModel

HERE = Path(__file__).parent
TOKENS = torch.arange(12).reshape(2, 6)


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model.eval()

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def exported(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        path, names = Path(folder) / "model.onnx", ["input_ids", "attention_mask"]
        inputs = (TOKENS, torch.ones_like(TOKENS))
        torch.onnx.export(FirstOutput(model), inputs, path, input_names=names, **options)
        return onnx.load(path)


def save(model, name):
    """Without the exporter's notes, which hold paths of the machine that it ran on."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, HERE / name)


def small_llama(words=32):
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "vocab_size": words,
        "num_hidden_layers": 2,
    }
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 32}
    config = transformers.LlamaConfig(
        **sizes, **heads, tie_word_embeddings=True, initializer_range=0.2, use_cache=False
    )
    return transformers.LlamaForCausalLM(config)


def t5():
    """Converted to float16 after export. As in the real T5, its squares overflow that type."""
    config = transformers.T5Config(32, d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2)
    model = transformers.T5EncoderModel(config)
    model.shared.weight.data *= 300
    converted = OnnxModel(exported(model, dynamo=False, opset_version=14))
    converted.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    save(converted.model, "t5-float16.onnx")


def llama():
    """At opset 23 the exporter writes ONNX's own Attention and RMSNormalization."""
    save(exported(small_llama().half(), dynamo=True, opset_version=23), "llama-float16.onnx")


def genai():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # The builder takes the first layer with as many outputs as there are words for the head.
        small_llama(words=40).save_pretrained("source")
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct"
        )
        tokenizer.save_pretrained("source")  # the builder wants one, and the model ignores it
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run([*builder, "-i", "source", "-o", "built", *options], check=True)
        save(onnx.load("built/model.onnx"), "llama-genai-4bit.onnx")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        {"t5": t5, "llama": llama, "genai": genai}[name]()
