"""VISA's network (section 4), as pure Flax modules over one example. `jax.vmap` makes batches.

A `VideoInput`, a `SentenceInput` and a `MatchInput` (`inputs`) enter `model.Visa`, and a predicted moment leaves. By
default it runs `extensions.matching`, our graphs in the pretrained space, and then the head in `extensions.spans`.

The paper's own layers run in their place, or beside them. `encoder` joins the first two:

1. `graphs` (eq. 1-4) makes the video and the sentence into two graphs of object, action and event nodes.
2. `correspondence` (eq. 5-9) passes messages between the graphs, and matches each video node to the sentence's nodes.
3. `likelihood` (eq. 10-12) predicts the moment from the matched nodes.

Their messages go through `attention`. `config` switches each part on or off. Times are fractions of the video, and a
`mask` is False at padding.
"""
