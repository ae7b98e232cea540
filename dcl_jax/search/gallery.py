"""Many scenes, stacked so that one query scores them all at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from dcl_jax.programs.language import Node
from dcl_jax.programs.matching import Summary, match, stacked

_MAX_PAIRS = 2**20  # Of events, in one stack: what a query works on then stays in the processor's cache.


class Gallery:
    """Scenes of about the same size share a stack, so that one crowded scene does not pad all the others."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        by_size, self._count = defaultdict(list), len(summaries)
        for index, summary in enumerate(summaries):
            by_size[max(1 << (len(summary.happens) - 1).bit_length(), 16)].append(index)
        parts = [
            part
            for events, indices in by_size.items()
            for part in np.array_split(indices, min(-(-len(indices) * events**2 // _MAX_PAIRS), len(indices)))
        ]
        self._stacks = [(part, stacked([summaries[index] for index in part])) for part in parts]

    def logits(self, expression: Node) -> Float[np.ndarray, " B"]:
        """Each scene's best candidate, as in the paper."""
        best = np.empty(self._count)
        for indices, scenes in self._stacks:
            best[indices] = match(expression, scenes).max(0)
        return best
