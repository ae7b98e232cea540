"""A scene's tracks in; a `Forecast` out, from a graph network that reads the video's physics and then simulates it.

The rigid bodies are its integrator, and their settings its prior: untrained, it simulates exactly what they do.

features     The tracks as a graph of bodies and walls, in terms that no shift of the ground changes.
network      `PhysicsNetwork`: from that graph to a `Belief` about drag, impacts, walls and the last velocities.
walls        Four cushions, and the rebound from them.
simulation   Samples one simulation from a belief.
route        Rolls out an ensemble of those, as the rigid route does its own.
"""
