"""The sections of a config that only training reads. `build_settings` checks each field's type and range."""

import dataclasses
from typing import Annotated, Literal

from pydantic import Field

from dcl_jax.dynamics.propnet import route
from dcl_jax.programs.operators import Conjunction
from dcl_jax.scene import LIMITS

# The detector trains on windows of frames. They are stored larger by a margin, and cut anew for each example.
WINDOW, WIDE_WINDOW, WINDOW_MARGIN = 128, 160, 16  # In the frame's pixels.


@dataclasses.dataclass(frozen=True)
class Start:
    """`config.start`: the weights that training starts from. `fixed` and `tuned` list parts, with commas between."""

    model: str = ""  # A workdir or an exported model, or else the packaged one.
    fixed: str = ""  # Taken from `model` as they are.
    tuned: str = ""  # Taken from `model`, and trained further.
    backbone: str = ""  # A ResNet's ImageNet weights: a safetensors file, its folder, or a name on the hub.
    # Multiplies stage 2's learning rate if concepts are added to trained ones.
    extension_boost: Annotated[float, Field(gt=0)] = 1.0


@dataclasses.dataclass(frozen=True)
class Supervision:
    """`config.supervision`: what the parser and the concepts learn from."""

    programs_per_type: int = 1000  # The annotated programs that the BiLSTM learns from.
    # "pretrained" takes the packaged parser, which needs none. The others train the paper's BiLSTM: on the data's
    # "given" programs, on those of "templates", or on "both" in that order. Expressions have only templates.
    programs: Literal["pretrained", "given", "templates", "both"] = "pretrained"
    answers_per_example: int = 48
    crops_per_example: int = 12  # Shared among the video's tracks.
    conjunction: Conjunction = "product"  # "min" is the paper's.
    consistency: float = 0.1  # The weight of each crop's agreement with its track. It needs no labels.
    timing: float = 0.0  # The weight of dating each collision where the pair's approach ends. It needs no labels.
    retention: float = 1.0  # The weight of the distillation loss on old concepts, while a model learns new ones.
    # In stage 4, a video with more tracks teaches only by what was observed.
    imagined_objects: Annotated[int, Field(ge=2, le=route.SLOTS[-1])] = 6
    # A video with more tracks teaches no concept. Every example is padded to the largest, whose cost grows fast.
    max_objects: Annotated[int, Field(ge=2)] = LIMITS.objects
    oracle: bool = False  # Also learn from the annotations' attributes and collisions.


@dataclasses.dataclass(frozen=True)
class DynamicsTraining:
    """`config.rehearsal`: the clips that PropNet learns from in stage 3."""

    steps: int = 6  # Of a rollout, each predicted from the last prediction. The paper predicts one.
    objects: Annotated[int, Field(ge=2)] = 3  # Those nearest to an encounter.
    box_loss: Literal["robust", "squared"] = "robust"  # "squared" is the paper's.
