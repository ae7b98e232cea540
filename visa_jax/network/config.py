"""The network's settings. The paper gives no sizes, so all of them are ours."""

import dataclasses
from typing import Literal

from visa_jax.network.attention import Kernel


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
    width: int = 48
    graph_layers: int = 1  # M.
    events: int = 4  # N_p.
    event_layers: int = 2
    attention_heads: int = 4
    kernel: Kernel = "dense"
    dropout: float = 0.0

    # Table 4 switches these off in turn. Its fifth row is `graphs` off, with `segment_features` "labels".
    semantic_context: bool = True
    visual_context: bool = True
    event_level: bool = True
    variational: bool = True
    graphs: bool = True
    segment_features: Literal["frames", "labels"] = "frames"

    # Past the paper.
    head: Literal["spans", "regression"] = "spans"
    head_width: int = 32
    similarity: Literal["none", "labels", "captions"] = "labels"  # "captions" adds the sentence's to the labels'.
    word_context: bool = True  # A sentence's nodes know their roles and their words' places, and add to q.
    local_fusion: bool = True  # A segment also reads its own nodes directly, and is multiplied by the sentence.
    learned_share: float = 1.0  # Scales the learned features where they join the similarities.
