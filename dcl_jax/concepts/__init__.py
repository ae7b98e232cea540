"""Tracks and their features in, as an `Observation`; a `Scene` of concept logits out (section 3.1, and appendix E).

    vocabulary   Declares the concepts. `clevrer.json` and `towers.json` are two such tables.
    embeddings   Scores any feature vector against learned concept vectors (eq. 9).
    events       Picks candidate events along time, tells a pair's collisions apart, and fills a scene's slots.
    learner      The Flax module that joins these: attributes, motion, entries, exits and collisions for one video.
    conversion   Goes between a scene's logits and the plain `Facts` that hold in it.

No concept needs a label. The executor is differentiable, so the answers to questions train the learner.
"""
