"""What is read off a user's torch module, and how it is set aside for a record."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from optsweep_core.problems.base import TensorInfo
from optsweep_core.problems.generators import unchanged_generators

LAYERS = (nn.Linear, nn.modules.conv._ConvNd)
EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
# A bare parameter with one of these in its name is an embedding too.
EMBEDDING_WORDS = ("emb", "pos", "token")


def layers_of(module: nn.Module | None) -> list[nn.Module]:
    return [] if module is None else list(module.modules())


def has_batch_norm(module: nn.Module | None) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in layers_of(module))


def trained_tensors(module: nn.Module) -> list[TensorInfo]:
    """The output layer is taken to be the last linear or convolutional one that was registered."""
    layers = layers_of(module)
    outer: list[nn.Module] = [layer for layer in layers if isinstance(layer, EMBEDDINGS)]
    outer += [layer for layer in layers if isinstance(layer, LAYERS)][-1:]
    spared = {id(one) for layer in outer for one in layer.parameters()}

    def is_hidden(name: str, parameter: nn.Parameter) -> bool:
        embeds = any(word in name.rpartition(".")[2].lower() for word in EMBEDDING_WORDS)
        return parameter.ndim > 1 and id(parameter) not in spared and not embeds

    return [
        TensorInfo(name, tuple(parameter.shape), is_hidden(name, parameter))
        for name, parameter in module.named_parameters()
        if parameter.requires_grad
    ]


@contextmanager
def recording(module: nn.Module | None, place: torch.device) -> Iterator[None]:
    """Eval mode, after which every mode, buffer and random stream is as it was."""
    layers = layers_of(module)
    modes = [layer.training for layer in layers]
    buffers = [
        (layer, name, buffer, buffer.clone())
        for layer in layers
        for name, buffer in layer.named_buffers(recurse=False)
    ]
    with ExitStack() as stack:
        stack.enter_context(unchanged_generators())
        stack.enter_context(torch.random.fork_rng([place] if place.type == "cuda" else []))
        _spare_recurrent_layers(stack, module, place)
        if module is not None:
            module.eval()
        yield
    for layer, mode in zip(layers, modes, strict=True):
        layer.training = mode
    with torch.no_grad():
        for layer, name, buffer, saved in buffers:
            layer._buffers[name] = buffer.copy_(saved)


@contextmanager
def twice_differentiable(module: nn.Module | None, place: torch.device) -> Iterator[None]:
    """Torch's fused kernels for attention have no second derivative."""
    with ExitStack() as stack:
        stack.enter_context(torch.enable_grad())
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        _spare_recurrent_layers(stack, module, place)
        yield


def _spare_recurrent_layers(
    stack: ExitStack, module: nn.Module | None, place: torch.device
) -> None:
    """cuDNN gives them neither a backward pass in eval mode, nor a second one."""
    if place.type == "cuda" and any(isinstance(layer, nn.RNNBase) for layer in layers_of(module)):
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
