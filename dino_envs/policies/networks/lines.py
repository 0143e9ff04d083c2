"""`lines` and `lines-v1`: a cheap network for line-building games, which plays boards of any size."""

import math
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from dino_envs.common.errors import UserError
from dino_envs.common.schema import Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.networks.layers import Network, NetworkSettings, Width, in_float32, linear, or_default

REACH = 4  # cells further apart than this share no line that matters
SEGMENT = 2 * REACH + 1
LINE_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))  # across, down, and the two diagonals


def _segment_cells(rows: int, columns: int) -> Tensor:
    """Return the cells of each line through each cell, (SEGMENT, 4, cells).

    The number `rows * columns` stands for a cell that is off the board.
    """
    row = torch.arange(rows)[:, None].expand(rows, columns).flatten()
    column = torch.arange(columns).expand(rows, columns).flatten()
    distance = torch.arange(-REACH, REACH + 1)[:, None, None]
    steps = torch.tensor(LINE_STEPS)
    row = row + distance * steps[:, :1]
    column = column + distance * steps[:, 1:]
    is_on_board = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    return torch.where(is_on_board, row * columns + column, rows * columns)


class LinePatterns(nn.Module):
    """A one-dimensional convolution along the four lines through each cell, with the same weights for all.

    Each filter reads every line both ways, and the cell gets the sum of those eight responses. So the layer
    is the same under every turn and mirror of the board.
    """

    def __init__(self, planes: int, patterns: int) -> None:
        super().__init__()
        self.filters = linear((planes + 1) * SEGMENT, patterns, 2.0)
        self.filters.register_parameter("bias", None)  # the plane that marks the board supplies one

    def forward(self, board: Tensor) -> Tensor:
        """Map a board (N, rows, columns, planes) to its patterns, (cells, N, patterns)."""
        count, rows, columns, _ = board.shape
        on_board = torch.ones_like(board[..., :1])
        planes = torch.cat([board, on_board], dim=3).flatten(1, 2).permute(2, 1, 0)  # (planes + 1, cells, N)
        planes = nn.functional.pad(planes, (0, 0, 0, 1)).contiguous()  # a cell of zeros, for off the board
        # With the batch last, gathering copies whole runs of memory.
        segments = planes.index_select(1, _segment_cells(rows, columns).flatten().to(board.device))
        segments = segments.view(self.filters.in_features, -1)  # a column for each line, cell and row of N

        forwards = self.filters.weight
        backwards = forwards.unflatten(1, (-1, SEGMENT)).flip(2).flatten(1)
        responses = nn.functional.linear(segments.T, torch.cat([forwards, backwards])).relu_()
        over_lines = responses.view(len(LINE_STEPS), rows * columns, count, -1).sum(dim=0)
        read_forwards, read_backwards = over_lines.chunk(2, dim=2)
        return (read_forwards + read_backwards) / len(LINE_STEPS)


OFFSETS = (REACH + 1) ** 2 + 1  # the last stands for all that are out of reach
DIRECTIONS = 8
CELLS_IN_A_UNIT = 12  # by which sums over the board are divided


def _offsets(rows: int, columns: int) -> Tensor:
    """Number the offset of each pair of cells, in a way that no turn or mirror of the board changes."""
    row = torch.arange(rows)[:, None].expand(rows, columns).flatten()
    column = torch.arange(columns).expand(rows, columns).flatten()
    down = (row[:, None] - row).abs()
    across = (column[:, None] - column).abs()
    far, near = torch.maximum(down, across), torch.minimum(down, across)
    return torch.where(far <= REACH, far * (REACH + 1) + near, OFFSETS - 1)


class _Block(nn.Module):
    """Each cell gathers from the others by their offset, and is then changed by itself."""

    def __init__(self, width: int, summary: int) -> None:
        super().__init__()
        offsets = torch.arange(OFFSETS - 1)
        far, near = offsets // (REACH + 1), offsets % (REACH + 1)
        # At first a cell hears only those on its row, column and diagonals, and the nearer the louder.
        in_line = (far > 0) & ((near == 0) | (near == far))
        self.by_offset = nn.Parameter(in_line / far.clamp(min=1))
        self.own = _cell_layer(width, width, 1.0)
        self.gathered = _cell_layer(width, width, 0.7)
        self.summarise = linear(width + summary, summary)
        self.broadcast = linear(summary, width, 0.5)
        self.out = _cell_layer(width, width, 0.5)

    def forward(self, cells: Tensor, summary: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Update the cells and the summary. `cells` is (cells, N, width), to gather by one product."""
        summary = _summarised(self.summarise, cells, summary)
        by_offset = nn.functional.pad(self.by_offset, (0, 1)) / DIRECTIONS  # 0 for those out of reach
        by_pair = by_offset[offsets]  # (cells, cells)
        gathered = (by_pair @ cells.flatten(1)).view(-1, cells.shape[2])
        hidden = self.own(cells.flatten(0, 1))
        hidden.addmm_(gathered, self.gathered.weight.T.to(cells.dtype))  # adds self.gathered(gathered)
        # Not in place: changing a view would cost the backward pass three copies.
        hidden = (hidden.view_as(cells) + self.broadcast(summary)).relu_()
        return self.out(hidden).add_(cells).relu_(), summary


def _cell_layer(inputs: int, outputs: int, gain: float) -> nn.Linear:
    """Return a layer without a bias, which is slower to add than the product. The summary supplies one."""
    layer = linear(inputs, outputs, gain)
    layer.register_parameter("bias", None)
    return layer


def _summarised(layer: nn.Module, cells: Tensor, summary: Tensor) -> Tensor:
    pooled = cells.sum(dim=0).to(summary.dtype) / CELLS_IN_A_UNIT
    return layer(torch.cat([pooled, summary], dim=1)).relu_()


class Lines(Network):
    """Small layers on each cell, mixed along the lines through it. Its weights fit any size of board.

    Its outputs follow every rotation and reflection of the board.
    """

    reads_any_board = True

    class Settings(NetworkSettings):
        """The network `lines`, for Dominance: small layers on each cell, mixed along the lines through it.

        It treats every rotation and reflection of the board alike, and its weights fit any size of board.

        Attributes:
            width: The number of channels for each cell.
            patterns: The number of learned filters that read the raw board along the row, the column and both
                diagonals through each cell, up to four cells to either side. With `features: false`, they
                take the place of the hand-made counts of lines. 0 leaves them out.
        """

        width: Annotated[Width, or_default(32)] = 32
        patterns: Annotated[Whole, Field(ge=0, le=1024)] = 0

    def __init__(
        self, game: Game, width: int = 32, depth: int = 2, features: str | bool = True, patterns: int = 0
    ) -> None:
        if len(game.observation_shape) != 3 or game.num_actions != math.prod(game.observation_shape[:2]):
            raise UserError(
                f"lines needs a board whose cells are the actions, and {game.id} has none. Use mlp."
            )
        super().__init__(game, features)
        rows, columns, planes = game.observation_shape
        summary = 3 * width
        self.status_channel = game.layout.status_channel
        self.status_shape: tuple[int, int] = game.layout.status_shape or (rows, columns)
        # Neither is saved, so the weights fit any board.
        self.register_buffer("scale", self.scale, persistent=False)
        self.register_buffer("offsets", _offsets(rows, columns), persistent=False)
        self.status = linear(math.prod(self.status_shape), summary)
        cell_inputs = self.feature_set.shape[-1] if self.feature_set else planes
        self.stem = _cell_layer(cell_inputs, width, 1.0)
        self.patterns = None
        if patterns:
            pictures = planes - (self.status_channel is not None)
            self.patterns = LinePatterns(pictures, patterns)
            self.patterns_stem = _cell_layer(patterns, width, 1.0)
        self.gate = linear(summary, 2 * width, 0.5)
        self.blocks = nn.ModuleList(_Block(width, summary) for _ in range(depth))
        self.summarise = linear(width + summary, summary)
        self.value_layer = linear(summary, summary)
        self.policy_head = linear(summary, width, 0.01)  # a query, which each cell is matched against
        self.value_head = linear(summary, MAX_PLAYERS, 0.1)

    def _status_of(self, observation: Tensor) -> Tensor:
        """The corner of the status plane that every size of board has. It is zeros in a game without one."""
        rows, columns = self.status_shape
        channel = self.status_channel or 0
        status = observation[:, :rows, :columns, channel].flatten(1)
        status = status * self.scale[:rows, :columns, channel].flatten()
        return torch.zeros_like(status) if self.status_channel is None else status

    def _planes_of(self, observation: Tensor, features: Tensor | None, dtype: torch.dtype) -> Tensor:
        if self.feature_set:
            return self.scaled_features(features, dtype)
        is_picture = torch.arange(observation.shape[-1], device=observation.device) != self.status_channel
        return (observation * (self.scale[0, 0] * is_picture)).to(dtype)

    def _pictures_of(self, observation: Tensor, dtype: torch.dtype) -> Tensor:
        """The observation's planes, without the status."""
        channels = [channel for channel in range(observation.shape[-1]) if channel != self.status_channel]
        return (observation * self.scale[0, 0])[..., channels].to(dtype)

    def forward(self, observation: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        summary = self.status(self._status_of(observation)).relu_()
        planes = self._planes_of(observation, features, summary.dtype)
        # What a line means depends on who is to move, so the status scales each channel.
        gain, shift = self.gate(summary).chunk(2, dim=1)
        cells = self.stem(planes.flatten(1, 2).transpose(0, 1).contiguous())  # (cells, N, width)
        if self.patterns:
            cells = cells + self.patterns_stem(self.patterns(self._pictures_of(observation, summary.dtype)))
        cells = (cells * (gain + 1)).add_(shift.contiguous()).relu_()
        # An exported graph takes the board's size from its input.
        offsets = _offsets(*observation.shape[1:3]) if torch.compiler.is_exporting() else self.offsets
        for block in self.blocks:
            cells, summary = block(cells, summary, offsets)
        summary = _summarised(self.summarise, cells, summary)
        logits = (cells * self.policy_head(summary)).sum(dim=2).T.float()
        return logits, in_float32(self.value_head, self.value_layer(summary).relu_())


SAMPLED_GAMES, SAMPLED_MOVES = 64, 40
SMALLEST_MEAN_SQUARE = 0.05  # so that a plane that is almost never set is not blown up


class ScaledLines(Lines):
    """`lines`, with each input plane divided by its root mean square in random play.

    The planes that decide a game, such as that of winning cells, are rare and small beside the counts of
    barely begun lines. Scaled, they are learned from much sooner.
    """

    class Settings(Lines.Settings):
        """The network `lines-v1`: `lines`, with each input plane scaled to a root mean square of about 1.

        It learns in fewer steps, and takes the same keys.
        """

    def __init__(self, game: Game, **settings: Any) -> None:
        super().__init__(game, **settings)
        self.plane_scale: Tensor
        self.register_buffer("plane_scale", torch.ones(self.stem.in_features))
        if not self.plane_scale.is_meta:
            observations = _random_positions(game)
            features = torch.from_numpy(self.feature_set(observations)) if self.feature_set else None
            planes = self._planes_of(torch.from_numpy(observations), features, torch.float32)
            self.plane_scale = (planes.square().mean(dim=(0, 1, 2)) + SMALLEST_MEAN_SQUARE).rsqrt()

    def _planes_of(self, observation: Tensor, features: Tensor | None, dtype: torch.dtype) -> Tensor:
        return super()._planes_of(observation, features, dtype) * self.plane_scale.to(dtype)


def _random_positions(game: Game) -> np.ndarray:
    """Return the observations of some games of random moves, which are the same at every call."""
    batch, generator = Batch(game, SAMPLED_GAMES, threads=1), np.random.default_rng(0)
    steps = [batch.reset(0)]
    for _ in range(SAMPLED_MOVES):
        masks = steps[-1].action_mask
        steps.append(batch.step((masks * generator.uniform(1, 2, masks.shape)).argmax(axis=1)))
    return np.concatenate([step.observation for step in steps])
