"""An observed `Scene` in; out, one that also holds its future collisions and those without each object.

A route is one way to predict them. It makes a rollout for the removal of each object, and one more, the factual
rollout, with all of them.

    routes     `Dynamics`, the entry point, and its config, which chooses the route.
    rigid/     A hand-written simulator, fitted to the tracks. It is not in the paper.
    learned/   The default route: that simulator, with the physics and walls that a graph network reads from the tracks.
    propnet/   The paper's route: a learned graph network (eq. 4-6), whose rollouts the concept learner reads.
    splice     The rollout loop of all. An object keeps to its observed track until a removal can affect it.
    forecast   What a route is asked and what it gives, and how that joins the scene.
"""
