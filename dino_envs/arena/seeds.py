"""What is amiss with a method's seeds: some may be unfinished, of unequal length, or one and the same."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dino_envs.arena.entrants import Entrant
from dino_envs.arena.episodes import Episode
from dino_envs.policies.provenance import Provenance, are_equally_long, provenance_in


@dataclass
class Seed:
    label: str
    training: Provenance | None = None
    fingerprints: Sequence[Hashable] = ()  # two seeds that share one are the same agent


@dataclass
class Review:
    caveats: list[str] = field(default_factory=list)  # a few words each, to stand beside the name
    warnings: list[str] = field(default_factory=list)  # whole sentences, which name the seeds
    copies: dict[int, int] = field(default_factory=dict)  # by place: the earlier seed that a seed repeats

    def add(self, caveat: str, warning: str) -> None:
        if caveat not in self.caveats:
            self.caveats.append(caveat)
        self.warnings.append(warning)

    def copies_among(self, agents: Sequence[int]) -> dict[int, int]:
        """Return `copies`, with each seed given as its agent."""
        return {agents[copy]: agents[original] for copy, original in self.copies.items()}


def described(name: str, seeds: int, caveats: Sequence[str] = ()) -> str:
    """An entry's name as tables and legends show it: "PPO (3 seeds, 1 unfinished)"."""
    remarks = [f"{seeds} seeds", *caveats] if seeds > 1 else caveats
    return f"{name} ({', '.join(remarks)})" if remarks else name


def review_seeds(method: str, seeds: Sequence[Seed]) -> Review:
    """A lone agent is reviewed as a method with one seed."""
    review = Review()
    _name_the_unfinished(review, seeds)
    _name_unequal_training(review, method, seeds)
    _name_the_copies(review, method, seeds)
    return review


def _name_the_unfinished(review: Review, seeds: Sequence[Seed]) -> None:
    unfinished = [
        (seed.label, seed.training) for seed in seeds if seed.training and seed.training.is_unfinished
    ]
    for label, training in unfinished:
        review.add(
            "unfinished" if len(seeds) == 1 else f"{len(unfinished)} unfinished",
            f"{label} is unfinished: it stopped at step {training.steps:,} of {training.planned_steps:,}. "
            "If it was interrupted, finish it with dino-envs train and --resume.",
        )


def _name_unequal_training(review: Review, method: str, seeds: Sequence[Seed]) -> None:
    trained = [(seed.label, seed.training) for seed in seeds if seed.training]
    if len(trained) < 2:
        return
    if not are_equally_long([training for _, training in trained]):
        lengths = [f"{label} {training.earlier_steps + training.steps:,}" for label, training in trained]
        review.add(
            "unequal lengths", f"The seeds of {method} trained for unequal steps: {'; '.join(lengths)}."
        )
    by_recipe = {training.recipe: label for label, training in reversed(trained) if training.recipe}
    if len(by_recipe) > 1:
        examples = " and ".join(sorted(by_recipe.values()))
        review.add("unlike configs", f"The seeds of {method} trained with different configs: see {examples}.")


def _name_the_copies(review: Review, method: str, seeds: Sequence[Seed]) -> None:
    first_with: dict[Hashable, int] = {}
    for place, seed in enumerate(seeds):
        earlier = [first_with[mark] for mark in seed.fingerprints if mark in first_with]
        if earlier:
            review.copies[place] = min(earlier)
        for mark in seed.fingerprints:
            first_with.setdefault(mark, review.copies.get(place, place))

    for original in sorted(set(review.copies.values())):
        places = [original, *(copy for copy, repeated in review.copies.items() if repeated == original)]
        labels = ", ".join(seeds[place].label for place in places)
        review.add(
            f"only {len(seeds) - len(review.copies)} distinct",
            f"These seeds of {method} are identical, or played identically, and count as one seed: {labels}.",
        )


def training_of(entrant: Entrant) -> Provenance | None:
    """Read how an entrant's policy was trained.

    Ask before any play, since a run that is still training goes on to replace its policy.
    """
    if entrant.name is None or entrant.name.kind != "policy":
        return None
    return provenance_in(Path(entrant.name.target))


def _who_it_is(entrant: Entrant) -> Hashable:
    """Return what makes two seeds the same agent.

    Of a live agent of the user's we know only the class, which its other seeds have too.
    """
    if entrant.identity.startswith("live:") and not entrant.identity.startswith("live:policy-"):
        return id(entrant.live)
    return entrant.identity, getattr(entrant.live, "temperature", None)


def seeds_of(
    entrants: Sequence[Entrant], trainings: Sequence[Provenance | None], episodes: Sequence[Episode]
) -> list[Seed]:
    """Each entrant as a seed, known by who it is and by how it played against whom."""
    own_seat = -1
    play: list[set[int]] = [set() for _ in entrants]
    for episode in episodes:
        for agent in set(episode.lineup):
            table = tuple(own_seat if seated == agent else seated for seated in episode.lineup)
            play[agent].add(hash((episode.deal, episode.trace, table)))
    return [
        Seed(entrant.label, training, [_who_it_is(entrant), frozenset(played)])
        for entrant, training, played in zip(entrants, trainings, play)
    ]
