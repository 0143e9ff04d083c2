"""Dominance: four factions build lines and eat each other."""

from dino_envs.engine.contract import GameSpec
from dino_envs.games.dominance import expert, features, greedy, observation, options, playout, rules, text

SPEC = GameSpec(
    id="dominance-v0",
    dtype=rules.DTYPE,
    layout=options.layout,
    start=rules.start,
    legal=rules.legal,
    play=rules.play,
    observe=observation.observe,
    restore=observation.restore,
    guess=observation.guess,
    reveal=observation.reveal,
    key=rules.key,
    public_key=rules.public_key,
    greedy=greedy.greedy,
    expert=expert.expert,
    hints=playout.hints,
    playout=playout.playout,
    stage=rules.stage,
    appraise=playout.appraise,
    features=features.features,
    valid=rules.valid,
    options=options.DominanceOptions,
    tournament_options={"opening": 3},
    arrange=options.arrange,
    describe=text.describe,
    action_name=text.action_name,
    picture="dino_envs.games.dominance.picture:draw",
    roles=rules.FACTION_NAMES,
    role_results=text.role_results,
)
