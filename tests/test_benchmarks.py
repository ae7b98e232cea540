"""The benchmarks' parts, and every task's step in bfloat16. Nothing here is timed."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from speed import against, children, executor, numerics, tpu
from speed.examples import stages_of

from dcl_jax.programs.compiler import EVENT_CONSTANTS
from dcl_jax.programs.signatures import Operator
from dcl_visa.config import load_config
from dcl_visa.training.step import TrainStep


@pytest.fixture(scope="module")
def stages():
    paper = load_config("dcl_small:smoke,paper", ["--config.model.perception.concepts.backbone=small"])  # To train it.
    return {stage.name: stage for config in (paper, load_config("visa_small:smoke")) for stage in stages_of(config)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["parser", "detector", "box_dynamics", "patch_dynamics", "all_questions", "physics", "grounding"]
)
def test_a_step_lowers_for_a_tpu_in_bfloat16_and_gives_float32(stages, name):
    stage = stages[name]
    step = TrainStep(stage.task, dataclasses.replace(stage.schedule, precision="bfloat16", rematerialize=True))
    params = jax.eval_shape(stage.draw, jax.random.key(0))
    arguments = params, np.zeros(2, np.uint32), np.int32(0), np.arange(2), stage.batch(2)
    lowered = jax.export.export(jax.jit(step.gradient), platforms=["tpu"])(*arguments)
    assert {output.dtype.name for output in lowered.out_avals} == {"float32"}
    assert re.search(r"stablehlo\.(dot_general|convolution).*-> tensor<\S*bf16>", lowered.mlir_module())


@pytest.mark.slow
def test_bfloat16_moves_the_detector_s_gradient_a_little(stages):
    ((_, _, error, limit),) = numerics.gradient_errors(stages["detector"])
    assert 0 < error < limit


@pytest.mark.slow
def test_a_footprint_grows_with_the_batch_and_gives_the_estimates(stages):
    stage = stages["detector"]
    whole, halved = (
        tpu.footprint(stage._replace(schedule=dataclasses.replace(stage.schedule, micro_batches=n)), jax.devices())
        for n in (1, 2)
    )
    assert (whole.examples, halved.examples) == (8, 4) and whole.fixed > 3 * whole.weights
    assert whole.variable / halved.variable == pytest.approx(2, rel=0.2)
    assert whole.operations / halved.operations == pytest.approx(2, rel=0.05)


def test_estimates_match_a_hand_computed_case():
    step = tpu.Footprint("stage", examples=2, passes=3, weights=45e9 / 2, fixed=10, variable=20, operations=40)
    assert tpu.estimates(step, tpu.Chip("", "", memory=100, peak=100)) == (8, 4, 0.75)


@pytest.mark.slow
def test_the_executor_s_benchmark_does_work_that_reaches_every_weight_and_feature():
    params, features, asked = executor.inputs(videos=2)
    gradients = jax.jit(jax.grad(executor.loss, (0, 1)))(params, features, asked)
    reached = [np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(gradients) if leaf.size > 100]
    assert all(reached) and (asked["answers"] >= 0).sum() > 2 * executor.QUESTIONS


@pytest.mark.slow
def test_the_executor_s_benchmark_asks_all_four_types():
    asked = executor.inputs()[2]
    assert {Operator.QUERY, Operator.FILTER_ANCESTOR, Operator.GET_COUNTERFACT} <= set(asked["operators"].ravel())
    assert (asked["sources"][..., 1] == EVENT_CONSTANTS.index("unseen_events")).any()


@pytest.mark.slow
def test_a_tree_that_is_timed_runs_its_own_code_and_an_unknown_commit_is_refused(tmp_path):
    tree = against.unpack(None, tmp_path / "now")
    script = "import dcl_visa.configs as a, dcl_jax as b; print(a.__file__); print(b.__file__)"
    children.run(["python", "-c", script], tmp_path, PYTHONPATH=str(tree))
    assert [line.startswith(str(tree)) for line in (tmp_path / "log.txt").read_text().splitlines()] == [True, True]
    with pytest.raises(SystemExit, match="git cannot give the commit --help"):
        against.unpack("--help", tmp_path / "then")
