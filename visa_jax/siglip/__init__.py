"""SigLIP 2 (Tschannen et al., 2025), which embeds images and texts in one space.

`towers` has its two transformers in Flax. `encoder` gives them their published weights, and runs them on all devices.
"""
