"""The ResNet, its imported weights, and region pooling."""

import jax
import numpy as np
import pytest
from learner_samples import IMPACT, VOCABULARY, batch_of
from official_layouts import deepened_resnet
from perception_samples import pictures

from dcl_jax.concepts.learner import ConceptConfig, ConceptLearner
from dcl_jax.data.resnet_weights import import_resnet
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.features import REGION_BINS, pool_regions
from dcl_jax.perception.resnet import BLOCKS, ResNet
from dcl_jax.training.settings import Supervision
from dcl_jax.training.stage1_concepts import ConceptTask
from dcl_visa.errors import InputError

RESNET18 = "timm/resnet18.a1_in1k"
IMAGES = pictures(2, (97, 130))


def imported(source, blocks):
    network = ResNet(blocks)
    params = import_resnet(str(source), jax.eval_shape(network.init, jax.random.key(0), IMAGES)["params"])
    return np.asarray(jax.jit(network.apply)({"params": params}, IMAGES))


def test_a_region_is_sampled_in_the_middle_of_each_bin():
    rows, columns = np.mgrid[:20, :30] + 0.5
    maps = np.stack([np.dstack([columns / 30, rows / 20]) + picture for picture in range(3)])
    pooled = pool_regions(jax.device_put(maps), np.array([2]), np.array([[0.1, 0.2, 0.8, 0.55]]))
    x, y = np.moveaxis(pooled.reshape(REGION_BINS, REGION_BINS, 2), -1, 0) - 2
    np.testing.assert_allclose(x, np.tile(np.linspace(0.15, 0.75, 7), (7, 1)), atol=1e-5)
    np.testing.assert_allclose(y.T, np.tile(np.linspace(0.225, 0.525, 7), (7, 1)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", BLOCKS)
def test_imported_weights_give_timms_features(name, tmp_path):
    """ResNet-18 has its ImageNet weights. ResNet-34 has random ones, with random statistics."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(f"{name}.a1_in1k", pretrained=name == "resnet18", zero_init_last=False).eval()
    source = RESNET18
    if name == "resnet34":
        for key, statistic in model.named_buffers():
            if "running" in key:
                statistic.uniform_(*((0.5, 1.5) if "var" in key else (-0.05, 0.05)))
        safetensors.torch.save_file(model.state_dict(), source := tmp_path / "weights.safetensors")
    mean, spread = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        inputs = torch.tensor((IMAGES / 255 - mean) / spread).permute(0, 3, 1, 2).float()
        maps = model.forward_intermediates(inputs, intermediates_only=True)
    for stages in (3, 4):
        expected = maps[stages].permute(0, 2, 3, 1).numpy()
        error = abs(imported(source, BLOCKS[name][:stages]) - expected).max() / expected.max()
        print(f"{name}, {stages} stages: the largest error is {error:.1e} of the largest value")
        assert error < 1e-4


@pytest.mark.slow
def test_weights_of_another_depth_are_refused(tmp_path):
    deepened_resnet(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"it has no usable layer1\.2"):
        imported(RESNET18, BLOCKS["resnet34"][:3])
    with pytest.raises(InputError, match="it is deeper"):
        imported(tmp_path, BLOCKS["resnet18"][:3])


@pytest.mark.slow
def test_answers_reach_the_resnet_through_the_pooled_regions_and_not_the_crops():
    config = ConceptConfig(4, 8, 8, (), 2, "boxes", frame_features=True, backbone="resnet18")
    task = ConceptTask(ConceptLearner(config, VOCABULARY, Camera()), Supervision(answers_per_example=4), 2, 64)
    batch, keys = batch_of(task, IMPACT), jax.random.split(jax.random.key(0), 1)
    batch["observation"] = batch["observation"].replace(pictures=pictures(2, (64, 96))[None])
    params = jax.jit(task.init)(keys[0], batch)
    gradients = jax.jit(jax.grad(lambda params: task.losses(params, batch, keys)["loss"].sum()))(params)
    assert "backbone" not in params and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert all(abs(layer["kernel"]).max() > 0 for layer in (gradients["frame_backbone"]["conv1"], gradients["union"]))
