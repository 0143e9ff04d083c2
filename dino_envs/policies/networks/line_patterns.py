"""A layer that learns patterns along the lines of a board, in place of hand-made counts of those lines."""

import torch
from torch import Tensor, nn

from dino_envs.policies.networks.layers import linear

REACH = 4  # cells to either side
SEGMENT = 2 * REACH + 1
LINE_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))  # across, down, and the two diagonals


def _segment_cells(rows: int, columns: int) -> Tensor:
    """(SEGMENT, 4, cells): the cells of each line through each cell. `rows * columns` is off the board."""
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
        """From (N, rows, columns, planes) to (cells, N, patterns)."""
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
