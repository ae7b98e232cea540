"""Builds the video's graph and the sentence's (section 4.1). Each is a list of levels: objects, actions, events."""

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from dcl_visa.training.rematerialization import kept
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import SentenceInput
from visa_jax.network.semantic_graph import (
    EventAggregation,
    Graph,
    Level,
    SemanticContext,
    VisualContext,
    complete,
    joined,
)
from visa_jax.sentence import ROLES


class VideoGraph(nn.Module):
    config: NetworkConfig

    @nn.compact
    def __call__(self, objects: Level, actions: Level, frames: Float[Array, "T K F"]) -> list[Level]:
        graph = Graph(objects, actions, complete(objects, objects), complete(objects, actions))
        levels = _contextualized(graph, self.config)
        if self.config.visual_context:
            look = VisualContext()
            levels = [level._replace(nodes=look(level.nodes, frames)) for level in levels]
        return _with_events(levels, self.config)


class SentenceGraph(nn.Module):
    config: NetworkConfig

    @nn.compact
    def __call__(self, sentence: SentenceInput, words: Float[Array, "S F"]) -> list[Level]:
        arguments = words[sentence.arguments]
        if self.config.word_context:  # Each role has its own map, so that "the dog" differs as agent and as patient.
            by_role = nn.Dense(len(ROLES) * words.shape[-1], name="roles")(arguments)
            arguments += by_role.reshape(len(arguments), len(ROLES), -1)[np.arange(len(arguments)), sentence.roles]
        objects = Level(arguments[None], sentence.arguments[None] >= 0)
        actions = Level(words[None, sentence.predicates], sentence.predicates[None] >= 0)
        together = complete(objects, objects) & (sentence.structures[:, None] == sentence.structures)
        governed = complete(objects, actions) & (sentence.structures[:, None] == np.arange(len(sentence.predicates)))
        return _with_events(_contextualized(Graph(objects, actions, together, governed), self.config), self.config)


def _contextualized(graph: Graph, config: NetworkConfig) -> list[Level]:
    for _ in range(config.graph_layers * config.semantic_context):
        graph = kept(SemanticContext(config.kernel)(graph))
    return [graph.objects, graph.actions]


def _with_events(levels: list[Level], config: NetworkConfig) -> list[Level]:
    levels = kept([level.flat() for level in levels])
    if config.event_level:
        levels.append(EventAggregation(config.events, config.event_layers, config.kernel)(joined(levels)))
    return levels
