"""The network's settings. The paper gives no sizes, so all of them are ours."""

import dataclasses
from typing import Annotated, Literal

from pydantic import Field

from dcl_visa.errors import InputError
from visa_jax.network.attention import Kernel


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
    width: int = 48
    graph_layers: int = 1  # M, the number of graph convolutions.
    events: int = 4  # N_p, the number of event nodes in each graph.
    event_layers: int = 2
    attention_heads: int = 4
    kernel: Kernel = "dense"
    dropout: Annotated[float, Field(lt=1)] = 0.0

    # Table 4 switches these off in turn. Its fifth row is `graphs` off, with `segment_features` "labels".
    semantic_context: bool = True  # Eq. 1-2.
    visual_context: bool = True  # Eq. 3.
    event_level: bool = True  # Eq. 4.
    variational: bool = True  # Eq. 8-9.
    graphs: bool = True
    segment_features: Literal["frames", "labels"] = "frames"

    # Not in the paper.
    head: Literal["spans", "regression"] = "spans"
    head_width: int = 32
    similarity: Literal["none", "labels", "captions"] = "labels"  # "captions" adds the sentence's to the labels'.
    word_context: bool = True  # A sentence's nodes get their roles and the BiLSTM's states, and add to the query.
    local_fusion: bool = True  # A segment also reads its nodes directly, and is multiplied by the query.
    learned_share: float = 1.0  # Scales the learned features where they join the similarities.

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.attention_heads:
            raise InputError(
                "config.model.network.width must be even, and a multiple of attention_heads. Change the setting."
            )
