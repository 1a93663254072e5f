"""`export`: a model as a folder of static files that a web page runs."""

import os
from pathlib import Path

from nnapi._api.graph import MLGraph
from nnapi._export.formats import FORMATS
from nnapi._export.sizes import Dims, size_of_graph, sizes_of_model
from nnapi._export.streams import is_decoder, streaming
from nnapi._export.writer import Summary, write_export
from nnapi._onnx.model import OnnxModel
from nnapi._onnx.source import Source
from nnapi._onnx.translator import Translator
from nnapi._util.progress import status


def export(
    model_or_graph: MLGraph | OnnxModel | Source,
    folder: str | os.PathLike[str],
    dims: Dims | None = None,
    format: str = "web",
) -> None:
    """Write a graph, a loaded model, or anything that `load_onnx` takes, for `model.js` to run.

    `dims` lists the sizes to export for each of a model's symbolic sizes; a batch size is 1 unless
    given. An earlier export in the folder is replaced, and other files there are left alone.

    A decoder is exported for `model.stream()`. Its `dims` are optional: the `capacity`, and the
    most new tokens that each of its plans takes in one step.
    """
    export_with_summary(model_or_graph, folder, dims, format)


def export_with_summary(
    subject: MLGraph | OnnxModel | Source,
    folder: str | os.PathLike[str],
    dims: Dims | None,
    format_name: str,
) -> Summary:
    if format_name not in list(FORMATS):
        raise TypeError(f"format is {format_name!r}; choose from {', '.join(FORMATS)}")
    target, kind = Path(folder).resolve(), FORMATS[format_name]
    stream = None
    if isinstance(subject, MLGraph):
        if dims:
            raise TypeError("a graph's shapes are fixed, so dims= is for ONNX models only")
        name, sizes = target.name, [size_of_graph(subject._graph)]
    else:
        translator = (
            subject._translator if isinstance(subject, OnnxModel) else Translator.read(subject)
        )
        name = Path(translator.source.name).name  # the page is public, and the path may not be
        dims = {} if dims is None else dims
        if is_decoder(translator, dims):
            stream = streaming(translator, dims, kind.extensions)
        sizes = [stream.first] if stream else sizes_of_model(translator, dims, kind.extensions)
    with status("compiling and writing the export"):
        return write_export(name, sizes, target, kind, stream)
