"""Exports the small seeded decoders beside this file. Tests only read them.

python make.py llama whisper dynamo    # needs torch, onnxscript, transformers and optimum-onnx
"""

import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

HERE = Path(__file__).parent
LAYERS = 2


def strip_notes(graph):
    """They hold paths of the machine that the exporter ran on."""
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for branch in (it.g for node in graph.node for it in node.attribute if it.HasField("g")):
        strip_notes(branch)


def save(model, name):
    strip_notes(model.graph)
    onnx.save(model, HERE / name)


def by_optimum(model, task, file):
    with tempfile.TemporaryDirectory() as folder:
        onnx_export_from_model(model.eval(), folder, task=task, do_validation=False)
        return onnx.load(Path(folder) / file)


def small_llama():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 32}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": LAYERS}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.2)
    return transformers.LlamaForCausalLM(config).eval()


def llama():
    save(by_optimum(small_llama(), "text-generation-with-past", "model.onnx"), "llama-optimum.onnx")


def whisper():
    """Its first step and its later ones are the two branches of an If."""
    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "vocab_size": 32}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    layers = {"encoder_layers": 1, "decoder_layers": LAYERS, "max_target_positions": 64}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    config = transformers.WhisperConfig(
        **sizes, **heads, **layers, **tokens, decoder_start_token_id=1, init_std=0.3
    )
    model = transformers.WhisperForConditionalGeneration(config)
    task = "automatic-speech-recognition-with-past"
    save(by_optimum(model, task, "decoder_model_merged.onnx"), "whisper-merged.onnx")


class WithCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, past):
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids, attention_mask, past_key_values=cache).logits
        return logits, *(it for layer in cache.layers for it in (layer.keys, layer.values))


def dynamo():
    names = [f"{kind}_{layer}" for layer in range(LAYERS) for kind in ("key", "value")]
    past = [torch.zeros(2, 2, 5, 8) for _ in names]
    inputs = (torch.zeros(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), past)
    shapes = ({0: "batch", 1: "new"}, {0: "batch", 1: "all"}, [{0: "batch", 2: "past"}] * len(past))
    program = torch.onnx.export(
        WithCache(small_llama()).eval(),
        inputs,
        input_names=["input_ids", "attention_mask", *(f"past_{it}" for it in names)],
        output_names=["logits", *(f"present_{it}" for it in names)],
        dynamic_shapes=shapes,
        dynamo=True,
    )
    save(program.model_proto, "llama-dynamo.onnx")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        {"llama": llama, "whisper": whisper, "dynamo": dynamo}[name]()
