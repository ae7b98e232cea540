"""A small regression task that draws random numbers both on the host and on the device."""

import jax
import jax.numpy as jnp
import numpy as np

from dcl_visa.training.schedule import Schedule
from dcl_visa.training.trainer import fit

SLOPE = np.array([[1.0], [-2.0], [0.5]], np.float32)
RECORDS = [{"x": x, "y": x @ SLOPE} for x in np.random.default_rng(0).normal(size=(21, 3)).astype(np.float32)]
SCHEDULE = Schedule(steps=22, batch_size=8, learning_rate=0.3, weight_decay=0.01, log_every=3, checkpoint_every=10)


class ToyTask:
    def __init__(self, width=1):
        self.width = width

    def example(self, record, rng):
        return {"x": record["x"] + rng.normal(0, 0.01, 3).astype(np.float32), "y": record["y"]}

    def init(self, key, batch):
        return {"layer": {"kernel": jax.random.normal(key, (3, self.width)), "bias": jnp.zeros(())}}

    def losses(self, params, batch, keys):
        noise = 0.1 * jax.vmap(lambda key: jax.random.normal(key, (1,)))(keys)
        error = batch["x"] @ params["layer"]["kernel"] + params["layer"]["bias"] + noise - batch["y"]
        return {"loss": jnp.mean(error**2, axis=1), "noise": noise[:, 0]}


def train(workdir, task=None, source=RECORDS, schedule=SCHEDULE, stage="toy", seed=0, **options):
    return fit(task or ToyTask(), source, schedule, workdir=workdir, stage=stage, seed=seed, **options)
