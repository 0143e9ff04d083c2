"""`ring`: a network for Gigantosaurus that weighs each place it could go to, and remembers by space."""

import itertools
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from dino_envs.common.errors import UserError
from dino_envs.common.schema import AnyCase, Schema, Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.games.gigantosaurus import SPEC, places, rules
from dino_envs.games.gigantosaurus.observation import HOME_COLUMN, RIVALS, SLOT_COLUMNS, UNKNOWN
from dino_envs.games.gigantosaurus.rules import SLOTS, SPACES
from dino_envs.policies.networks.layers import Depth, Network, Width, in_float32, linear

# The action that leads to each of the first places.
MOVES = [rules.END_TURN, rules.CLOCKWISE, rules.ANTICLOCKWISE, rules.CLIMB_ON, rules.CLIMB_OFF]
KINDS = 2  # what a memory is read as: more own items on a space, and more to be expected of a flip
GATE = 8.0  # the logit with which a slot's gate starts open while its token shows, and shut while not


def _clockwise_from(spaces: Tensor) -> Tensor:
    """Return, for each of `spaces`, all 16 of the ring in order, starting with itself."""
    return (spaces[..., None] + torch.arange(SPACES, device=spaces.device)) % SPACES


def _slots_by_space(observation: Tensor) -> Tensor:
    """Return the slots from home on, (N, 16, 2, SLOT_COLUMNS). An observation's start at the observer."""
    home_row = observation[:, :, HOME_COLUMN].float().argmax(dim=1)
    rows = _clockwise_from(home_row)[:, :, None].expand(-1, -1, RIVALS)
    slot_columns = observation[:, :, :RIVALS].float()  # those before the rivals' columns
    return slot_columns.gather(1, rows).reshape(-1, SPACES, SLOTS, SLOT_COLUMNS)


class SlotMemory(nn.Module):
    """A minimal GRU (Feng and others, 2024) for each slot of the ring, all with the same weights.

    Slots go by their space's number, not by their row in the observation. So a memory stays where it is
    when the observer walks on, and a shut gate is all that it takes to keep it.
    """

    def __init__(self, units: int) -> None:
        super().__init__()
        self.gate = linear(SLOT_COLUMNS, units, 0.1)
        self.candidate = linear(SLOT_COLUMNS, units, 2.0)
        self.read_head = nn.Linear(units, KINDS, bias=False)  # so that an empty memory says nothing
        with torch.no_grad():
            self.gate.bias.add_(GATE)
            self.gate.weight[:, UNKNOWN] -= 2 * GATE

    def forward(
        self,
        observation: Tensor,
        memory: Tensor,
        first: Tensor | None = None,
        widths: list[int] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """What it recalls of each face-down slot, (N, 16, 2, KINDS), and the next memory.

        With `first` and `widths` the rows are packed sequences, as in `Policy.unroll`.
        """
        slots = _slots_by_space(observation)
        gates = self.gate(slots).sigmoid().flatten(1).float()
        kept = 1 - gates
        written = gates * self.candidate(slots).tanh().flatten(1)
        if first is None or widths is None:
            memory = kept * memory + written
        else:
            memories = []
            kept = kept * ~first[:, None]  # nothing, at a seat's first move
            for keep, write in zip(kept.split(widths), written.split(widths)):
                memory = torch.addcmul(write, keep, memory[: len(keep)])
                memories.append(memory)
            memory = torch.cat(memories)
        recalled = self.read_head(memory.view(-1, SPACES, SLOTS, self.read_head.in_features))
        return recalled * slots[..., UNKNOWN, None], memory


class Ring(Network):
    """For Gigantosaurus: one layer scores each place that the mover could go to, and others compare them."""

    class Settings(Schema):
        """The network `ring`, for Gigantosaurus with any options.

        One layer scores each place that the mover could go to, and dense layers compare the places.

        Attributes:
            width: The number of units in each dense layer. The layer that scores a place has a quarter as
                many.
            depth: The number of dense layers.
            memory: The number of units in a small gated memory for each slot of the ring, or 0 for no memory.
                A slot's memory stays with the slot as the observer moves, and before any training it keeps
                what was last seen there. Only PPO trains a network with memory.
            features: The version of the game's fixed features. `ring` takes only `v1`, which covers four
                seats and any die.
        """

        width: Annotated[Width, Field(ge=4)] = 128
        depth: Depth = 2
        memory: Annotated[Whole, Field(ge=0, le=128)] = 0
        features: Annotated[Literal["v1"], AnyCase] = "v1"

    def __init__(
        self, game: Game, width: int = 128, depth: int = 2, memory: int = 0, features: str = "v1"
    ) -> None:
        if game.id != SPEC.id:
            raise UserError(f"ring is for {SPEC.id}, not {game.id}. Use mlp.")
        super().__init__(game, features)
        place_width = width // 4
        # The features have a row for each place, and then one for the table. Each row's first
        # `places.REACH` columns are what these layers read.
        self.place = linear(places.REACH, place_width)
        self.table_to_place = linear(places.REACH, place_width, 0.5)
        self.table = linear(places.REACH, width, 1.0)
        layer_inputs = [places.TABLE * place_width] + [width] * (depth - 1)
        self.layers = nn.ModuleList(linear(inputs, width) for inputs in layer_inputs)
        self.query_head = linear(width, place_width, 0.01)
        self.policy_head = linear(width, game.num_actions, 0.01)
        self.value_head = linear(width, MAX_PLAYERS, 0.1)
        self.register_buffer("moves", torch.eye(game.num_actions)[MOVES], persistent=False)
        self.memory_size = memory * SPACES * SLOTS
        if memory:
            self.slots = SlotMemory(memory)
            self.recalled_to_table = linear((SLOTS + 1) * KINDS, width, 1.0)

    def heads(self) -> list[nn.Module]:
        memories = [module for module in self.children() if isinstance(module, SlotMemory)]
        return [*(memory.read_head for memory in memories), self.query_head, *super().heads()]

    def forward(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if not self.memory_size:
            return self._judge(features, None)
        recalled, memory = self.slots(observation, memory)
        return *self._judge(features, recalled), memory

    def unroll(
        self, observation: Tensor, features: Tensor | None, memory: Tensor, first: Tensor, widths: list[int]
    ) -> tuple[Tensor, Tensor]:
        """Do what `Policy.unroll` does, with only the memory going step by step."""
        recalled, _ = self.slots(observation, memory, first, widths)
        return self._judge(features, recalled)

    def _judge(self, features: Tensor | None, recalled: Tensor | None) -> tuple[Tensor, Tensor]:
        assert features is not None
        by_place = features[:, : places.TABLE, : places.REACH].float()
        table = features[:, places.TABLE, : places.REACH] * (1 / places.ONE)
        # It scales the weights, which are fewer than the inputs.
        judged = nn.functional.linear(by_place, self.place.weight / places.ONE, self.place.bias)
        judged = judged.add_(self.table_to_place(table)[:, None])  # (N, places, place_width)
        hidden = self.table(table)
        if recalled is not None:
            own_places = features[:, : places.RIVALS]
            by_space = recalled.sum(dim=2).transpose(1, 2)  # (N, KINDS, 16)
            for_own_places = self._recalled_for_places(own_places, by_space)
            rivals_rows = (0, 0, 0, MAX_PLAYERS - 1)  # which get nothing
            judged = judged + nn.functional.pad(for_own_places, rivals_rows)
            hidden = hidden + self._recalled_for_table(own_places, recalled, by_space)

        judged = judged.relu_()
        hidden = self.layers[0](judged.flatten(1)).add_(hidden).relu_()
        for layer in itertools.islice(self.layers, 1, None):
            hidden = layer(hidden).relu_()
        # A move that leads to a place also gets the merit of that place.
        query = self.query_head(hidden)[:, None]
        merits = (judged[:, : len(MOVES)] * query).sum(dim=2)
        logits = in_float32(self.policy_head, hidden) + merits @ self.moves
        return logits, in_float32(self.value_head, hidden)

    def _recalled_for_places(self, own_places: Tensor, by_space: Tensor) -> Tensor:
        """What is recalled goes through the same weights as what is seen, so it need not be learned twice."""
        spaces = own_places[:, :, places.SPACE].long()
        seen_from = _clockwise_from(spaces).flatten(1)[:, None].expand(-1, KINDS, -1)
        # (N, own places, KINDS, 16): the ring as it looks from each place.
        views = by_space.gather(2, seen_from).unflatten(2, (places.RIVALS, SPACES)).transpose(1, 2)
        reach = own_places[:, :, None, places.REACH : places.SPACE] * (1 / places.ONE)
        near = views * reach
        very_near = near * reach
        inputs = torch.cat([views.flatten(2), near.sum(dim=3), 2 * very_near.sum(dim=3)], dim=2)
        is_taken = own_places[:, :, places.IS_TAKEN, None] != 0
        return nn.functional.linear(inputs * is_taken, self.place.weight[:, : places.BLOCKED])

    def _recalled_for_table(self, own_places: Tensor, recalled: Tensor, by_space: Tensor) -> Tensor:
        """Summarise the memory by the two slots where the observer stands, and the totals of the ring."""
        own_space = own_places[:, places.STAYING, places.SPACE].long()
        index = own_space[:, None, None].expand(-1, 1, SLOTS * KINDS)
        here = recalled.flatten(2).gather(1, index)[:, 0]
        return self.recalled_to_table(torch.cat([here, by_space.sum(dim=2)], dim=1))
