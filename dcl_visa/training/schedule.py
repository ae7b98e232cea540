"""How one stage is trained: its optimiser, its learning rate, and how often it logs and saves."""

import dataclasses
from typing import Annotated, Literal

import optax
import pydantic
from pydantic import Field

from dcl_visa.errors import InputError
from dcl_visa.training import parallel

# A description completes the sentence "Make it ...".
Count = Annotated[int, Field(strict=True, gt=0, description="a whole number above 0")]
Fraction = Annotated[float, Field(ge=0, lt=1, description="at least 0 and below 1, to end before the run does")]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """An optimiser, with a linear warm-up and then a cosine decay to zero or a constant rate.

    Attributes:
        steps: The number of updates.
        batch_size: Examples in one update, over all hosts, devices and micro-batches.
        learning_rate: The peak, which the warm-up ends at.
        warmup_fraction: The warm-up's share of the steps.
        cosine_decay: Whether the rate falls after the warm-up.
        weight_decay: Of matrices and kernels, not of biases or scales.
        clip_norm: The largest norm of the whole gradient.
        optimizer: "muon" orthogonalises the kernels' updates, and leaves the other weights to AdamW.
        log_every: Steps between rows of metrics.jsonl.
        checkpoint_every: Steps between checkpoints.
        precision: Of the task's wide layers.
        micro_batches: A batch's gradient is summed over this many passes.
        rematerialize: Whether the backward pass computes activations again, to need less memory.
        profile_steps: How many steps to trace for TensorBoard.
    """

    steps: Count
    batch_size: Count
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False, description="above 0")]
    warmup_fraction: Fraction = 0.05
    cosine_decay: Annotated[bool, Field(description="True or False")] = True
    weight_decay: Annotated[float, Field(ge=0, allow_inf_nan=False, description="at least 0")] = 0.0
    clip_norm: Annotated[float, Field(gt=0, description="above 0")] = 1.0
    optimizer: Annotated[Literal["adamw", "muon"], Field(description="adamw or muon")] = "adamw"
    log_every: Count = 50
    checkpoint_every: Count = 500
    precision: Annotated[Literal["float32", "bfloat16"], Field(description="float32 or bfloat16")] = "float32"
    micro_batches: Count = 1
    rematerialize: Annotated[bool, Field(description="True or False")] = False
    profile_steps: Annotated[int, Field(ge=0, description="at least 0")] = 0

    def check(self, stage: str) -> None:
        """Refuses a schedule that cannot run on these devices. Call it for every stage before the first starts."""

        def refusal(name: str, remedy: str) -> InputError:
            return InputError(f'The stage "{stage}" cannot run with {name}={getattr(self, name)}. Make it {remedy}.')

        rules = pydantic.TypeAdapter(Schedule)
        try:
            rules.validate_python(vars(self))
        except pydantic.ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise refusal(name, rules.json_schema()["properties"][name]["description"]) from None
        per_device, spare = divmod(self.batch_size, parallel.device_count())
        if spare:
            raise refusal("batch_size", f"a multiple of the {parallel.device_count()} devices")
        if per_device % self.micro_batches:
            raise refusal("micro_batches", f"a divisor of the {per_device} examples that each device gets")

    def learning_rates(self) -> optax.Schedule:
        """The rate after each number of updates. The first is above 0, so that no step is wasted."""
        peak, warmup = self.learning_rate, int(self.warmup_fraction * self.steps)
        end = 0.0 if self.cosine_decay else peak
        return optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, self.steps, end)
