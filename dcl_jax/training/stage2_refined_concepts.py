"""Stage 2: links the tracks again with the attributes that stage 1 learned (eq. 2), and goes on learning on them."""

from dcl_jax.training.run import Run
from dcl_jax.training.stage1_concepts import ConceptTask, concept_records, link_tracks


def refine_concepts(run: Run) -> None:
    """Sets `run.tracks`, and trains the "concepts" weights unless they are fixed."""
    run.tracks = link_tracks(run, by_attributes=True)
    if "concepts" not in run.plan.fixed:
        task = ConceptTask.sized_for(run, run.tracks)
        run.fit("refined_concepts", "concepts", task, concept_records(run, run.tracks))
