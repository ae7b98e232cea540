"""A seed in; a temporal-grounding data set, in which a bag of words is not enough, out.

`events` draws who does what to whom, and words it. `plots` lays pairs of easily confused moments along a timeline.
`generate` turns each timeline into features, detections, captions and annotated sentences. There are no pixels.
"""
