"""Gigantosaurus: a race with a die and face-down tokens."""

from dino_envs.engine.contract import GameSpec
from dino_envs.games.gigantosaurus import expert, features, greedy, observation, options, playout, rules, text

SPEC = GameSpec(
    id="gigantosaurus-v0",
    dtype=rules.DTYPE,
    layout=options.layout,
    start=rules.start,
    legal=rules.legal,
    play=rules.play,
    observe=observation.observe,
    restore=observation.restore,
    resolve=rules.resolve,
    guess=observation.guess,
    reveal=observation.reveal,
    key=rules.key,
    public_key=rules.public_key,
    greedy=greedy.greedy,
    expert=expert.expert,
    hints=playout.hints,
    playout=playout.playout,
    features=features.features,
    valid=rules.valid,
    options=options.GigantosaurusOptions,
    arrange=options.arrange,
    describe=text.describe,
    action_name=text.action_name,
    picture="dino_envs.games.gigantosaurus.picture:draw",
)
