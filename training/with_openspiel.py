"""OpenSpiel: its MCTS and IS-MCTS bots, and its DQN through rl_environment, each in a tournament."""

import numpy as np
import pyspiel
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import ismcts, mcts
from open_spiel.python.pytorch import dqn

import dino_envs

random = np.random.RandomState(0)


def rank(name: str, player: object, game: pyspiel.Game, episodes: int) -> None:
    agent = dino_envs.OpenSpielAgent(player, game, name=name)
    rules = game.rules
    result = dino_envs.tournament(
        rules.id,
        [agent, "random"],
        episodes,
        options=rules.options,
        timeout=None,
        out=f"{name}_tournament.json",
    )
    print(result, flush=True)


# MCTS on Dominance.
game = dino_envs.make_openspiel("dominance-v0", opening=3, size=5, match=False)
bot = mcts.MCTSBot(game, 2.0, 50, mcts.RandomRolloutEvaluator(1, random), random_state=random)
rank("openspiel-mcts", bot, game, episodes=40)


class ChampionsValues(mcts.RandomRolloutEvaluator):
    """Random play seldom finishes a race, so our champion's network judges each leaf."""

    champion = dino_envs.make_agent("champion-v1", "gigantosaurus-v0")

    def evaluate(self, state: pyspiel.State) -> np.ndarray:
        mover = state.current_player()
        share = self.champion.analyse([state.observation_of(mover)], [state.legal_actions_mask()]).value[0]
        return np.where(np.arange(2) == mover, 2 * share - 1, 1 - 2 * share)


# Information-set MCTS on Gigantosaurus, whose tokens are hidden.
game = dino_envs.make_openspiel("gigantosaurus-v0")
bot = ismcts.ISMCTSBot(game, ChampionsValues(), uct_c=0.3, max_simulations=12, random_state=random)
rank("openspiel-ismcts", bot, game, episodes=20)

# DQN in self-play, with one learner for each seat. Each item that it finds pays a point.
game = pyspiel.load_game("gigantosaurus-v0", {"reward": "points"})
env = rl_environment.Environment(game, chance_event_sampler=rl_environment.ChanceEventSampler(0))
learners = [
    dqn.DQN(
        player_id=seat,
        state_representation_size=game.observation_tensor_size(),
        num_actions=game.num_distinct_actions(),
        hidden_layers_sizes=[128, 128],
        optimizer_str="adam",
        learning_rate=1e-3,
        discount_factor=0.8,
        learn_every=4,
        update_target_network_every=200,
        epsilon_decay_duration=20_000,
    )
    for seat in range(2)
]
for _ in range(150):
    step = env.reset()
    while not step.last():
        step = env.step([learners[step.current_player()].step(step).action])
    for learner in learners:
        learner.step(step)
rank("openspiel-dqn", learners[1], game, episodes=1000)
