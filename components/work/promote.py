"""A registered candidate to the champion, if all allows it."""

from pathlib import Path

from clicklift.components.promotion import follow_up, make_champion
from clicklift.components.step import Artifact, Step, job_of, running
from clicklift.components.work.inputs import Candidate, candidate_of
from clicklift.registry.champion import OUTCOME, Change, Outcome, changes


def promote(version: Artifact, result: Artifact) -> None:
    with running("promote", job_of(version)) as step:

        def build(folder: Path) -> str:
            candidate = candidate_of(step, version)
            obstacles = _try(step, candidate) if candidate.version.approved else candidate.version.reasons
            _, change = changes(step.workspace).latest()
            outcome = Outcome(
                version=candidate.version,
                promoted=not obstacles,
                reasons=obstacles or candidate.version.reasons,
                champion=change.version.number if change else None,
            )
            (folder / OUTCOME).write_text(outcome.model_dump_json(indent=2), encoding="utf-8")
            return "not promoted" if obstacles else f"version {candidate.version.number} is champion"

        step.produce(result, build)


def _try(step: Step, candidate: Candidate) -> list[str]:
    """Promotes an approved candidate, or says why not."""
    by_hand = f"`clicklift models promote {candidate.version.number}` makes it champion."
    _, latest = changes(step.workspace).latest()
    if latest and latest.version.run == step.job.run:  # an earlier attempt of this task got this far
        follow_up(step.workspace, latest)
        return []
    if step.config.promotion == "manual":
        return [f"The gate approved it, but promotion is manual. {by_hand}"]
    if latest and latest.action == "rollback":
        return [f"The gate approved it, but a rollback by {latest.who} holds automatic promotion. {by_hand}"]
    change = Change(action="promote", version=candidate.version, who="pipeline", why="The gate approved it.")
    if not make_champion(step.workspace, change, after=candidate.against):
        return [
            "The gate approved it, but the champion has changed since. Run again to compare with the new one."
        ]
    return []
