"""ResNet-50 with random weights, in plain PyTorch: f16, channels-last, and each batch norm folded into a bias."""

import torch
from torch import nn

BATCH, SIZE = 64, 224


def convolution(inputs, outputs, size, stride=1, gain=1.0):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / (inputs * size * size)) ** 0.5)
    return layer


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.branch = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            convolution(width, 4 * width, 1, gain=0.3),  # Keeps the sum of 16 branches within f16's range.
        )
        self.shortcut = nn.Identity() if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x):
        return self.branch(x).add_(self.shortcut(x)).relu_()


def resnet50():
    layers, inputs = [convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, stride if block == 0 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def make(device="cuda"):
    """The model and its input."""
    torch.manual_seed(0)
    form = {"dtype": torch.float16, "memory_format": torch.channels_last}
    with torch.device(device):
        return resnet50().to(**form).eval(), torch.randn(BATCH, 3, SIZE, SIZE).to(**form)


if __name__ == "__main__":
    model, images = make()
    with torch.inference_mode():
        print("ResNet-50's first class:", model(images)[0].argmax().item())
