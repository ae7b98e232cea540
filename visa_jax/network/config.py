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

    # Our reading of the paper: eq. 8-12 compare the word vectors themselves, and no node has a time. Release 0.1's
    # models have the reading without it, which must learn the match from the queries alone.
    word_match: bool = True
    frame_scale: float = 1.0  # Of the frames in the paper's layers. With few videos, they serve to memorise them.

    # Not in the paper.
    matching: bool = True  # Graphs that work in the pretrained space.
    zero_shot: bool = False  # The packaged model's network, which needs `model.frontend.encoder`.
    scene_cut: float = 0.8  # For it, frames with a lower cosine belong to different scenes.
    head: Literal["spans", "regression"] = "spans"
    head_width: int = 32
    confidence: float = 1.7  # Scales the spans' logits for ranking, since the soft targets have flattened them.
    similarity: Literal["none", "labels", "captions"] = "labels"  # "captions" adds the sentence's to the labels'.
    learned_share: float = 0.0  # Scales the paper's layers where they join the others. With 0, `matching` runs alone.
    # Additions to the paper's layers.
    word_context: bool = True  # A sentence's nodes get their roles and the BiLSTM's states, and add to the query.
    local_fusion: bool = True  # A segment also reads its nodes directly, and is multiplied by the query.

    @property
    def learned(self) -> bool:
        """Whether the paper's layers run, which learn a space of their own."""
        return not (self.matching or self.zero_shot) or self.learned_share > 0

    @property
    def reads_labels(self) -> bool:
        """Whether a `VideoInput` needs its objects and actions."""
        return self.learned or self.similarity == "captions" or self.segment_features == "labels"

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.attention_heads:
            raise InputError(
                "config.model.network.width must be even, and a multiple of attention_heads. Change the setting."
            )
        if self.word_match and not (self.matching or self.learned_share or self.similarity == "none"):
            raise InputError("config.model.network.learned_share is 0, so without matching no graph counts. Raise it.")
