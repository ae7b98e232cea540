"""A user who has turned on JAX's double precision gets the usual answers."""

import json
import os
import subprocess
import sys

import jax
import pytest

import dcl_jax

QUESTIONS = "How many collisions happen?", "What will happen next?"


def replies(model, path):
    video = model.encode(path)
    name = "{color} {material} {shape}".format(**model.describe(video)["objects"][0])
    asked = [model.ask(video, question) for question in (*QUESTIONS, f"What will happen if the {name} is removed?")]
    found = model.describe(video), model.ground(video, f"The {name}")["object_ids"], asked[0]["answer"]
    return found, {
        (index, event["event"]): event["probability"] for index in (1, 2) for event in asked[index]["events"]
    }


@pytest.mark.slow
def test_the_library_answers_as_usual(model, world):
    path = next(world.rglob("video_15000.mp4"))
    expected, probabilities = replies(model, path)
    with jax.enable_x64():
        assert replies(dcl_jax.load(), path) == (expected, pytest.approx(probabilities, abs=0.05))


@pytest.mark.slow
def test_a_command_answers_as_usual(run, world):
    words = "ask", str(next(world.rglob("annotation_15000.json"))), QUESTIONS[1], "--json"
    command = [sys.executable, "-c", "from dcl_jax.cli import main; raise SystemExit(main())", *words]
    child = subprocess.run(command, env=os.environ | {"JAX_ENABLE_X64": "1"}, capture_output=True, check=True)
    assert json.loads(child.stdout) == json.loads(run(*words)[1])
