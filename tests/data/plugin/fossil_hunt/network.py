from torch import nn


class Lookup(nn.Module):
    """A row of logits for each entry of the observation."""

    def __init__(self, game, sharpness=1.0):
        super().__init__()
        self.sharpness = sharpness
        self.logits, self.value = nn.Linear(game.observation_shape[0], game.num_actions), nn.Linear(4, 1)

    def forward(self, observation):
        return self.sharpness * self.logits(observation), self.value(observation)[:, 0]
