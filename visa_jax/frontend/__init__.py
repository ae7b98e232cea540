"""From text and pixels to the network's inputs. Nothing here is trained.

Clips and their queries enter, as `visa_jax.data` reads them, and a `corpus.Corpus` of padded arrays leaves.

- A sentence gets its predicates and arguments from `roles`, which reads them off a parse by the rules in
  `dependencies`, and its word vectors from `vectors`. `text_cache` keeps both.
- A raw video gets its features and its object and action labels from `pixels`, which runs the models in `pretrained`.
  `segments` then divides a clip of any length into segments.

`pipeline.Frontend` holds these parts, as a config names them. `splits` loads and checks a config's data, and `metadata`
records what kind of input a model was trained on.
"""
