"""The networks' layers. An export's example script holds a copy of each function, so they import nothing of ours."""

from collections.abc import Callable

from torch import Tensor, nn


def build(name: str, classes: int, size: int, load: Callable[[nn.Module], None] | None = None) -> nn.Module:
    """A network for images (n, 3, size, size). `load` is given it at the size that its pretrained weights have."""
    model: nn.Module
    if name in ("cnn", "cnn-bn"):
        model = nn.Sequential()
        for before, after in ((3, 32), (32, 64), (64, 128)):
            norm = [nn.BatchNorm2d(after)] if name == "cnn-bn" else []
            model.extend([nn.Conv2d(before, after, 3, padding=1), *norm, nn.ReLU(), nn.MaxPool2d(2)])
        hidden = nn.Linear(128 * (size // 8) ** 2, 256)
        return model.extend([nn.Flatten(), hidden, nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, classes)])
    if name.startswith("timm:"):
        import timm

        network = timm.create_model(name.removeprefix("timm:").partition("/")[0], num_classes=classes)
    else:
        import torchvision

        network = torchvision.models.get_model(name.removesuffix("-cifar"), num_classes=classes)
    if name == "resnet18-cifar":
        network.conv1.stride, network.maxpool = (1, 1), nn.Identity()
        # PyTorch's default start, as in the studies. torchvision's larger one learns much less in the first epoch.
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
    if load:
        load(network)
    if hasattr(network, "set_input_size") and size != network.pretrained_cfg["input_size"][-1]:
        network.set_input_size(img_size=(size, size))
    model = network
    return model


def logits_and_vectors(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """A network's logits (n, classes), and what its classifying layer is given, as unit vectors (n, d)."""
    given: list[Tensor] = []
    last = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    with last.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
        logits = model(images)
    vectors = given[-1] if given else logits  # a last layer may serve in training alone
    if vectors.ndim > 2:  # one for each place in the image
        vectors = vectors.flatten(2).mean(dim=2) if isinstance(last, nn.Conv2d) else vectors.flatten(1, -2).mean(dim=1)
    return logits, nn.functional.normalize(vectors, dim=1)
