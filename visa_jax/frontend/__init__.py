"""From text and pixels to the network's inputs. Only the probe and `presence` are fitted, each by a regression.

Clips and their queries enter, as `visa_jax.data` reads them, and a `corpus.Corpus` of padded arrays leaves.

- A sentence gets its predicates and arguments from `roles`, which reads them off a parse by the rules in
  `dependencies`, and its word vectors from `vectors`. `text_cache` keeps both.
- A raw video gets its features and its object and action labels from `pixels`, which runs the models in `pretrained`.
  `segments` then divides a clip of any length into segments.
- The `probe` gives labels from features alone, and `probe_training` fits it by `ridge` regression.
- `nodes` joins a sentence's nodes to the nearest labels of either source.
- `video_side` gathers all that for a corpus, and `text_table` embeds each of its texts once.
- For the packaged model, `embedder` puts frames and a sentence's `phrases` in one space, and `gallery` compares them.
- `presence` says whether a video shows a sentence at all, and `presence_training` fits it.
- `encoded` runs the video's side of all this once, for any number of sentences.

`pipeline.Frontend` holds these parts, as a config names them. `splits` loads and checks a config's data, and `metadata`
records what kind of input a model was trained on.
"""
