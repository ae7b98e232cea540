"""What every DCL experiment starts from, and the variants that each offers."""

import dataclasses

from ml_collections import ConfigDict

from dcl_jax.model import ModelConfig
from dcl_jax.training.settings import DynamicsTraining, Start, Supervision
from dcl_visa.errors import InputError
from dcl_visa.training.schedule import Schedule

_GENERATED = "dcl_visa.data_prep.builders.clevrer:generated_clevrer"
VARIED = "dcl_visa.data_prep.builders.clevrer:generated_varied"
TOWERS = "dcl_visa.data_prep.builders.clevrer:generated_towers"


def base_config() -> ConfigDict:
    """Returns every setting at its default, sized for `dcl_small`. An experiment's file changes some of them."""
    # Each schedule begins with its steps, batch size and learning rate.
    stages = {
        "parser": Schedule(1000, 32, 1e-2, weight_decay=0.1),
        "detector": Schedule(3000, 8, 6e-3, weight_decay=0.02, clip_norm=10.0, optimizer="muon"),
        "concepts": Schedule(150, 16, 4e-3, weight_decay=0.05, optimizer="muon", checkpoint_every=150),
        "refined_concepts": Schedule(250, 16, 4e-3, weight_decay=0.05, optimizer="muon", checkpoint_every=250),
        "box_dynamics": Schedule(300, 16, 5e-3, weight_decay=0.02, optimizer="muon"),
        "patch_dynamics": Schedule(50, 8, 3e-3, weight_decay=0.02, optimizer="muon", checkpoint_every=100),
        "all_questions": Schedule(60, 16, 1e-3, weight_decay=0.05, optimizer="muon", checkpoint_every=50),
        "physics": Schedule(1000, 32, 6e-3, weight_decay=0.02, optimizer="muon"),
        "tuned_physics": Schedule(100, 16, 2e-4, log_every=10),
    }
    data = {
        "builder": _GENERATED,
        "options": {"seed": 0},  # Passed on to the builder.
        "root": "data/world",
        "cache": "data/cache",
        "beam": "",  # Flags of an Apache Beam pipeline, which then prepares the data.
        "videos": {"train": 160, "validation": 0, "test": 200},
        "use_proposals": False,  # Track the data set's proposals, and not the detector's.
        "programs": {"validation": "", "test": ""},  # NS-DR's files under the root, in place of the parser.
        "folder_fps": 25.0,  # Of the videos that are folders of frames.
        "skip_bad": False,  # Go on without missing or damaged videos. Their held-out questions count as wrong.
    }
    return ConfigDict(
        {
            "seed": 0,
            "concepts": "",  # A concept file. It adds to those of the model that training starts from, if there is one.
            "compile_quickly": False,  # On a CPU, compiling takes a third of the time, and a step much longer.
            "data": data,
            "start": dataclasses.asdict(Start()),
            "model": dataclasses.asdict(ModelConfig()),
            "supervision": dataclasses.asdict(Supervision()),
            "rehearsal": dataclasses.asdict(DynamicsTraining()),
            "stages": {name: dataclasses.asdict(schedule) for name, schedule in stages.items()},
        }
    )


def with_variants(config: ConfigDict, variants: str) -> ConfigDict:
    """Applies variants to a config, in place.

    Args:
        config: An experiment's settings.
        variants: Names from `VARIANTS` with commas between, such as "paper,smoke". They apply in that order.

    Returns:
        The same config.
    """
    for name in (names := list(filter(None, variants.split(",")))):
        if name not in VARIANTS:
            raise InputError(f'There is no variant "{name}". Choose from: {", ".join(VARIANTS)}.')
        VARIANTS[name](config)
    if "smoke" in names:  # A later variant may have brought its own schedule, or a download.
        _cut_short(config)
    return config


def _smoke(config: ConfigDict) -> None:
    """Every stage on six videos. It learns next to nothing."""
    if config.concepts == "towers":
        config.data.update(builder=TOWERS, options={"seed": 0}, root="data/towers_smoke")
    elif config.data.builder == VARIED:
        config.data.root = "data/varied_smoke"
    else:
        config.data.update(builder=_GENERATED, options={"seed": 0}, root="data/world_smoke")
    config.data.videos.update(train=4, validation=0, test=2)
    if not config.start.fixed:  # Weights from another model fix these sizes.
        config.model.perception.update(detector_width=16, concepts={"backbone_width": 8, "sampled_frames": 4})
    if config.supervision.programs == "pretrained":  # Or the parser's stage would not run.
        config.supervision.programs = "both"
    config.supervision.update(crops_per_example=6, answers_per_example=8)
    config.rehearsal.steps = 2
    _cut_short(config)


def _cut_short(config: ConfigDict) -> None:
    config.start.backbone, config.compile_quickly = "", True
    for stage, schedule in config.stages.items():
        schedule.optimizer = "muon" if stage == "detector" else "adamw"  # Muon is slow to compile.
        schedule.update(steps={"parser": 150, "detector": 200}.get(stage, 10), batch_size=8, log_every=10)


def _oracle(config: ConfigDict) -> None:
    """DCL-Oracle, which also learns from labels of attributes and collisions."""
    config.supervision.oracle = True


def _paper(config: ConfigDict) -> None:
    """The paper's form: all four groups of settings in which the default departs from it."""
    for group in (_paper_pixels, _paper_motion, _paper_language, _paper_dynamics):
        group(config)


def _paper_pixels(config: ConfigDict) -> None:
    """ImageNet features of each object, of the whole frame and of each pair's union box."""
    config.model.perception.concepts.update(backbone="frozen_resnet18", frame_features=True)
    config.start.backbone = "timm/resnet18.a1_in1k"


def _paper_motion(config: ConfigDict) -> None:
    """Motion and events from windows of boxes, through linear maps."""
    config.model.perception.concepts.update(motion_features="unsigned_boxes", hidden=())
    config.supervision.timing = 0.03
    config.stages.refined_concepts.steps = max(config.stages.refined_concepts.steps, 600)


def _paper_language(config: ConfigDict) -> None:
    """A parser that learns only from the data's programs, and an executor whose "and" is a minimum."""
    config.supervision.update(conjunction="min", programs="given")


def _paper_dynamics(config: ConfigDict) -> None:
    """PropNet in the image's coordinates, trained one step ahead, which predicts every object after a removal."""
    config.model.dynamics.update(route="paper", propnet={"stride": 4, "coordinates": "image", "reach": 100.0})
    config.rehearsal.update(steps=1, objects=6, box_loss="squared")
    # It has to learn each direction and each place by itself.
    config.stages.box_dynamics.steps = max(config.stages.box_dynamics.steps, 1500)


def read_from(config: ConfigDict, root: str = "data/clevrer") -> None:
    """Makes a config train on files, and generate none.

    Args:
        config: An experiment's settings, which are changed in place.
        root: The folder of the videos and questions, in CLEVRER's layout or with a table for each split.
    """
    config.data.update(builder="dcl_visa.data_prep.builders.clevrer:Clevrer", root=root)
    config.data.videos.update(train=-1, validation=-1, test=0)
    config.data.options = ConfigDict()


VARIANTS = {
    "clevrer": read_from,
    "smoke": _smoke,
    "oracle": _oracle,
    "paper": _paper,
    "paper_pixels": _paper_pixels,
    "paper_motion": _paper_motion,
    "paper_language": _paper_language,
    "paper_dynamics": _paper_dynamics,
}
