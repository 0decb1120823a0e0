"""The defaults that several jobs share. They stand apart so that naming one loads no job."""

ENCODER = "clip-b32"
MAIN_ENCODERS = (ENCODER, "resnet18", "dinov2-s")
BEST_ENCODERS = (ENCODER, "dinov2-s")
TEMPLATES = "clip7"
SWEEP_IMBALANCES = ("none", "longtail:10", "stairs", "longtail:100")
SWEEP_REPEATS = 3
