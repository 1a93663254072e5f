"""Export torchvision's SSDLite and Faster R-CNN to ONNX, with seeded weights.

    python benchmarks/export_detectors.py FOLDER

It needs torch, torchvision and onnx. Untrained heads score every box alike, so they are rescaled
until, as with trained ones, only some boxes pass and their number follows the image.
"""

import sys
from pathlib import Path

import torch
from torchvision.models import detection


def scene(side):
    """A smooth random image."""
    coarse = torch.rand(1, 3, 12, 12)
    return torch.nn.functional.interpolate(coarse, side, mode="bilinear")[0]


def calibrate_batch_norms(model, run):
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = None
    run()
    model.eval()


def set_spread(layer, deviation, run):
    """Scale a layer so that its outputs have that deviation."""
    outputs = []
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output.flatten())):
        run()
    layer.weight *= deviation / torch.cat(outputs).std()


def ssdlite():
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).eval()
    images = torch.stack([scene(320) for _ in range(8)])

    def run(count=1):
        return model.head(list(model.backbone(2 * images[:count] - 1).values()))

    calibrate_batch_norms(model, lambda: run(8))
    for *_, layer in model.head.classification_head.module_list:
        set_spread(layer, 1.0, run)
        layer.bias[:: layer.out_channels // 6] = 9  # the background, for each of six anchors
    return model


def faster_rcnn():
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None).eval()
    images = [scene(320) for _ in range(4)]
    calibrate_batch_norms(model, lambda: model.backbone(model.transform(images)[0].tensors))
    predictor, proposer = model.roi_heads.box_predictor, model.rpn.head
    for layer, deviation in [
        (proposer.cls_logits, 1.0),
        (proposer.bbox_pred, 0.2),
        (predictor.cls_score, 1.3),
        (predictor.bbox_pred, 0.5),
    ]:
        set_spread(layer, deviation, lambda: model(images[:1]))
    predictor.cls_score.bias[0] = 6
    return model


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for make in (ssdlite, faster_rcnn):
        torch.manual_seed(0)
        with torch.no_grad():
            torch.onnx.export(
                make(),
                (scene(320)[None],),
                folder / f"{make.__name__}.onnx",
                input_names=["image"],
                opset_version=17,
                dynamo=False,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
