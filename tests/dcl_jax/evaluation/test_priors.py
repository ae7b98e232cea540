"""CLEVRER's priors are assumed on request, and on no other occasion."""

import json

from dcl_jax.evaluation.priors import with_clevrer_priors
from dcl_jax.programs.tables import Thresholds
from dcl_jax.reports.printing import result_sections


def test_only_the_copy_has_the_priors(model):
    assuming, _ = with_clevrer_priors(model)
    assert assuming.thresholds == Thresholds(0.1, 0.35) and assuming.dynamics.config.rigid.staged
    assert model.thresholds == Thresholds(0.5, 0.5) and not model.dynamics.config.rigid.staged


def test_evaluate_names_the_priors_only_if_it_assumes_them(run, world):
    command = "evaluate", "--questions", world / "questions" / "test.json", "--scenes", world / "annotations", "--json"
    plain, assuming = (json.loads(run(*command, *flag)[1]) for flag in ((), ("--clevrer-priors",)))
    expected = {"repeat_penalty": 3.0, "staged": True, "future_threshold": 0.1, "removal_threshold": 0.35}
    assert "clevrer_priors" not in plain and assuming["clevrer_priors"] == expected
    assert "priors" not in str(result_sections(plain))
    assert all(words in str(result_sections(assuming)) for words in ("twice", "aimed", "of 0.1;", "above 0.35"))
