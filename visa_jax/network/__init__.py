"""VISA's network (section 4), as pure Flax modules over one example. `jax.vmap` makes batches.

A `VideoInput` and a `SentenceInput` (`inputs`) enter, and a predicted moment leaves. `model.Visa` runs, in order:

1. `graphs` (eq. 1-4) makes the video and the sentence into two graphs of object, action and event nodes.
2. `correspondence` (eq. 5-9) passes messages between the graphs, and matches each video node to the sentence's nodes.
3. `likelihood` (eq. 10-12) predicts the moment from the matched nodes.

`extensions` holds the layers that the paper lacks, and `config` switches each part on or off. All messages along edges
go through `attention`. Times are fractions of the video, and a `mask` is False at padding.
"""
