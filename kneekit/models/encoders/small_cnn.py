"""The encoder ``small_cnn``, which trains in minutes on a CPU."""

import torch
from torch import Tensor, nn

from kneekit.models.encoders import Encoder, EncoderSpec

WIDTHS = (24, 48, 64, 96)


def _block(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class SmallCnn(nn.Module):
    """Four blocks, then the maximum and the mean over the image.

    Findings that look alike differ by where they lie, which pooling would forget, so the last block is also given each
    pixel's coordinates. It has to learn which of them matter.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second, third, last = WIDTHS
        self.blocks = nn.Sequential(
            _block(channels, first, 2), _block(first, second, 2), _block(second, third, 2), _block(third + 2, last, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = self.feature_maps(images)
        return torch.cat([maps.amax((2, 3)), maps.mean((2, 3))], dim=1)

    def feature_maps(self, images: Tensor) -> Tensor:
        maps = self.blocks[:-1](images)
        axes = [torch.linspace(-2, 2, n, device=maps.device, dtype=maps.dtype) for n in maps.shape[2:]]
        coordinates = torch.stack(torch.meshgrid(axes, indexing="ij")).expand(len(maps), -1, -1, -1)
        last: Tensor = self.blocks[-1](torch.cat([maps, coordinates], dim=1))
        return last


class SmallCnnEncoder(Encoder):
    cell_features = WIDTHS[-1]
    backbone: SmallCnn

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__(spec, SmallCnn(spec.channels), features=2 * WIDTHS[-1])

    def encode_cells(self, normalised: Tensor) -> Tensor:
        return self.backbone.feature_maps(normalised).permute(0, 2, 3, 1)
