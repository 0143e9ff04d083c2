"""The first use of a game on a GPU: a short run there must equal the same run on the CPU.

A compiler for GPUs can produce wrong code without any error, for one kind of card or one game.
"""

from collections.abc import Callable, Hashable, Mapping

import torch
from torch import Tensor

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game

CPU = torch.device("cpu")
ROWS = 16
FEWEST_STEPS, MOST_STEPS = 100, 3000  # in between, a trial stops once it has seen an episode end

_checked: set[Hashable] = set()


def check_once(compare: Callable[..., None], game: Game, device: torch.device, *more: Hashable) -> None:
    """Call `compare(game, device, *more)`, unless the device is the CPU or that call has already passed."""
    if device == CPU:
        return
    key = compare, game.id, repr(game.options), device, more
    if key in _checked:
        return
    _checked.add(key)  # already now, since the comparison itself uses the game on the device
    try:
        compare(game, device, *more)
    except BaseException:
        _checked.discard(key)
        raise


def random_actions(action_mask: Tensor, generator: torch.Generator) -> Tensor:
    """A legal action for each row, drawn on the CPU without touching torch's global generator."""
    return (action_mask * (1 + torch.rand(action_mask.shape, generator=generator, device=CPU))).argmax(dim=1)


def differing_rows(on_gpu: Mapping[str, Tensor], on_cpu: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return, for each name, which of the rows differ, `(ROWS,)` bool."""
    return {name: (on_gpu[name].cpu() != own).reshape(ROWS, -1).any(dim=1) for name, own in on_cpu.items()}


def require_equal(
    game: Game, device: torch.device, on_gpu: Mapping[str, Tensor], on_cpu: Mapping[str, Tensor]
) -> None:
    for name, rows in differing_rows(on_gpu, on_cpu).items():
        if rows.any():
            raise miscompiled(game, device, name)


def miscompiled(game: Game, device: torch.device, what: str) -> UserError:
    return UserError(
        f"{game.id} does not run correctly on {device}: in a short trial, the GPU and the CPU disagreed on "
        f"{what}. Keep the games on the CPU, with device='cpu' or games_device: cpu. A network can still "
        "run on the GPU."
    )
