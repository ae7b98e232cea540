"""What one stage of training hands to the next."""

import dataclasses

from etils import epath

from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.model import Model
from dcl_jax.parser.parser import Words
from dcl_jax.perception.domain import Domain
from dcl_jax.training.plan import Plan
from dcl_jax.training.split import Split
from dcl_visa.io.cache import CachedSource
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Params, Source, Task
from dcl_visa.training.trainer import fit
from dcl_visa.training.writers import MetricsCallback


@dataclasses.dataclass
class Run:
    """A training in progress. A resumed run passes through every stage, and a finished one only loads its weights."""

    plan: Plan
    split: Split  # The training split.
    workdir: epath.Path
    params: dict[str, Params]  # Each part's latest weights.
    on_metrics: MetricsCallback | None

    # The parser's stage leaves its word list, and each video's answers with their parsed programs.
    words: Words = dataclasses.field(init=False)
    programs: CachedSource = dataclasses.field(init=False)
    # The detector's stage leaves the kinds of video that the detector knows.
    domains: tuple[Domain, ...] = dataclasses.field(init=False)
    # Stage 2 leaves each video's refined tracks, which the stages 3 and 4 learn on.
    tracks: CachedSource = dataclasses.field(init=False)

    def fit(self, stage: str, part: str, task: Task, source: Source, schedule: Schedule | None = None) -> None:
        """Trains one part's weights further, by this schedule or else by `config.stages[stage]`."""
        self.params[part] = fit(
            task,
            source,
            schedule or self.plan.schedules[stage],
            workdir=self.workdir,
            stage=stage,
            seed=self.plan.seed,
            params=self.params.get(part),
            on_metrics=self.on_metrics,
        )

    # Each of these has the weights as they are when it is called.

    def encoder(self) -> VideoEncoder:
        return VideoEncoder(self.plan.model.perception, self.plan.vocabulary, dict(self.params))

    def dynamics(self) -> Dynamics:
        return Dynamics(self.plan.model.dynamics, self.encoder().learner, dict(self.params))

    def model(self) -> Model:
        return Model(self.plan.model, self.plan.vocabulary, self.words, dict(self.params), self.domains)
