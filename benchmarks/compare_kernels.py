"""Prints the time of the jraph kernel over that of the dense one, forward and backward, on random graphs."""

import timeit

import jax
import numpy as np
from tabulate import tabulate

from visa_jax.network.attention import Kernel, attend

BATCH, WIDTH = 8, 48
# Groups, receivers and senders, at visa_small's sizes.
RELATIONS = {"objects in a segment": (32, 3, 3), "action to action": (1, 32, 32), "across the graphs": (1, 96, 8)}


def seconds(kernel: Kernel, groups: int, receivers: int, senders: int) -> float:
    rng = np.random.default_rng(0)
    nodes = [rng.normal(size=(BATCH, groups, count, WIDTH)) for count in (receivers, senders, senders)]
    edges = rng.random((BATCH, groups, receivers, senders)) < 0.8
    each = jax.vmap(lambda nodes, edges: attend(nodes[0], nodes[1], nodes[2], edges, kernel))
    step = jax.jit(jax.grad(lambda nodes, edges: (each(nodes, edges) ** 2).sum()))
    inputs = jax.device_put((nodes, edges))
    return min(timeit.repeat(lambda: jax.block_until_ready(step(*inputs)), number=1, repeat=100))


if __name__ == "__main__":
    rows = [[name, seconds("jraph", *sizes) / seconds("dense", *sizes)] for name, sizes in RELATIONS.items()]
    print(tabulate(rows, [str(jax.devices()[0].device_kind), "jraph / dense"], floatfmt=".1f"))
