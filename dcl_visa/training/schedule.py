"""How one stage is trained."""

import dataclasses
import math

from dcl_visa.errors import InputError
from dcl_visa.training import parallel

PRECISIONS = ("float32", "bfloat16")


@dataclasses.dataclass(frozen=True)
class Schedule:
    """An optimiser, with a linear warm-up and then a cosine decay to zero or a constant rate."""

    steps: int
    batch_size: int  # Over all hosts, devices and micro-batches.
    learning_rate: float
    warmup_fraction: float = 0.05
    cosine_decay: bool = True
    weight_decay: float = 0.0  # Of matrices and kernels, not of biases or scales.
    clip_norm: float = 1.0  # Of the whole gradient.
    optimizer: str = "adamw"  # Or "muon", which orthogonalises the kernels' updates and leaves the rest to AdamW.
    log_every: int = 50
    checkpoint_every: int = 500
    precision: str = "float32"  # Or "bfloat16", for the task's wide layers.
    micro_batches: int = 1  # A batch's gradient is summed over this many passes.
    rematerialize: bool = False  # The backward pass computes activations again, and so needs less memory.
    profile_steps: int = 0  # How many steps to trace for TensorBoard.

    def check(self, stage: str) -> None:
        """Refuses a schedule that cannot run on these devices. Call it for every stage before the first starts."""
        devices = parallel.device_count()
        counts = ("steps", "batch_size", "log_every", "checkpoint_every", "micro_batches")
        rules = [
            *((name, isinstance(n := getattr(self, name), int) and n > 0, "a whole number above 0") for name in counts),
            ("batch_size", self.batch_size % devices == 0, f"a multiple of the {devices} devices"),
            (
                "micro_batches",
                (share := self.batch_size // devices) % (self.micro_batches or 1) == 0,
                f"a divisor of the {share} examples that each device gets",
            ),
            ("learning_rate", 0 < self.learning_rate < math.inf, "above 0"),
            ("warmup_fraction", 0 <= self.warmup_fraction < 1, "at least 0 and below 1, to end before the run does"),
            ("weight_decay", 0 <= self.weight_decay < math.inf, "at least 0"),
            ("optimizer", self.optimizer in ("adamw", "muon"), "adamw or muon"),
            ("clip_norm", self.clip_norm > 0, "above 0"),
            ("precision", self.precision in PRECISIONS, " or ".join(PRECISIONS)),
            ("profile_steps", self.profile_steps >= 0, "at least 0"),
        ]
        for name, holds, remedy in rules:
            if not holds:
                raise InputError(f'The stage "{stage}" cannot run with {name}={getattr(self, name)}. Make it {remedy}.')

    def rate(self, step: int) -> float:
        """After `step` updates. The first is above 0, so that no step is wasted."""
        warmup = int(self.warmup_fraction * self.steps)
        if step < warmup:
            return self.learning_rate * (step + 1) / (warmup + 1)
        progress = self.cosine_decay * (step - warmup) / (self.steps - warmup)
        return self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
