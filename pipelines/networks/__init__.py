"""Networks trained end to end. `recipes`, `backbones`, `schedules` and `checkpoints` don't import torch."""
