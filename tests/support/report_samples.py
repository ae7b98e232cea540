"""Pages' subjects: a staged scene file, and an untrained VISA with a video."""

import jax
import numpy as np
from PIL import Image
from video_files import write_video

from dcl_visa.data_prep.worlds.clevrer.records import annotation
from dcl_visa.data_prep.worlds.clevrer.simulation import Body
from dcl_visa.data_prep.worlds.clevrer.world import World
from dcl_visa.io import files
from dcl_visa.settings import build_settings
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import HASHED_WIDTH, Frontend
from visa_jax.network.inputs import blank_inputs
from visa_jax.network.model import Visa
from visa_jax.storage import ModelConfig, Trained

MARKUP = """<img src=x onerror="document.title='run'">'{{ 7 * 7 }}&amp;"""  # It can be a file's name too.
SENTENCE = f"dog chases cat </script><script>document.title='run'</script> {MARKUP}"
# The red sphere hits the blue one, which goes on to hit the cube. The cylinder stands by.
CHAIN = World.of(
    [
        Body("red", "metal", "sphere", position=(0, -1.6), velocity=(0, 2.0)),
        Body("blue", "rubber", "sphere", position=(0, -0.6)),
        Body("green", "metal", "cube", position=(0, 0.8)),
        Body("yellow", "rubber", "cylinder", position=(-1.5, 0)),
    ]
)


def chain_scene(folder):
    files.write_json(path := folder / f"{MARKUP}.json", annotation(CHAIN, 0))
    return path


def visa_sample(folder, **network):
    """The options of `visa-jax ground`. The video brightens by 20 each second, and has a dog for its first half."""
    frontend = {"vectors": "hashed", "segments": 8, "frames_per_segment": 1, "use_probe": False}
    config = build_settings(ModelConfig, {"frontend": frontend, "network": {"width": 8, **network}}, "")
    inputs, rng = blank_inputs(4, HASHED_WIDTH, 1), np.random.default_rng(0)
    shapes = jax.eval_shape(
        lambda: Visa(config.network).init(jax.random.key(0), *inputs, np.zeros((1, 2)), method="losses")
    )
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.05, leaf.shape).astype(np.float32), shapes["params"])
    signs = "".join(np.where(Frontend(config.frontend, "").sample_vector < 0, "-", "+"))
    Trained(config, Metadata("features", True, 4, HASHED_WIDTH, signs, 8.0, (0, 0.5)), params).write(folder)

    video = write_video(
        folder / f"{MARKUP}.mp4", (Image.new("RGB", (64, 48), (20 * (n // 5),) * 3) for n in range(40)), 5
    )
    np.save(folder / f"{MARKUP}.npy", rng.normal(size=(8, 4)))
    segments = [
        {"start": 0, "end": 8, "objects": [{"label": "cat"}, {"label": MARKUP}], "actions": [{"label": "chase"}]}
    ]
    segments += [{"start": 0, "end": 4, "objects": [{"label": "dog"}]}]
    files.write_json_lines(folder / "detections.jsonl", [{"vid": MARKUP, "segments": segments}])
    arguments = [
        {"role": role, "head": word, "words": [word]} for role, word in (("agent", 0), ("patient", 2), ("manner", 3))
    ]
    roles = {"words": ["dog", "chase", "cat", "<b>x</b>"], "structures": [{"predicate": 1, "arguments": arguments}]}
    files.write_json_lines(folder / "roles.jsonl", [{"sentence": SENTENCE, **roles}])
    options = {
        "model": folder,
        "features": folder,
        "detections": folder / "detections.jsonl",
        "roles": folder / "roles.jsonl",
    }
    return video, [f"--{name}={path}" for name, path in options.items()]
