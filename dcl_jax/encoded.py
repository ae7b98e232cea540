"""A video once it has been perceived."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.scene import Scene
from dcl_visa.io.playback import Size
from dcl_visa.io.video import FOLDER_FPS


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` saw in a video, or read in a scene file. Its fields are internal."""

    name: str
    scene: Scene
    object_ids: Sequence[int]  # For each of the scene's objects.
    source_frames: Int[np.ndarray, " T"]  # The input's own number for each of the scene's frames.
    trajectories: Trajectories | None = None  # A scene file has none.
    source_size: Size = (480, 320)  # A scene file's is CLEVRER's.
    folder_fps: float = FOLDER_FPS

    def frame_id(self, frame: int) -> int:
        """The input's own number for one of the scene's frames. Predicted frames count on at the same rate."""
        end = len(self.source_frames) - 1
        rate = (int(self.source_frames[-1]) + 1) / (end + 1)
        return int(self.source_frames[min(frame, end)]) + round(max(frame - end, 0) * rate)
