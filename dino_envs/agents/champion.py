"""The shipped networks. A released one never changes: a better one is a new version, in its own folder."""

from dataclasses import dataclass
from pathlib import Path

from dino_envs.agents.policy import PolicyAgent, saved_policy
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game

CHAMPIONS = Path(__file__).parent / "champions"


@dataclass(frozen=True)
class Champion:
    """The shipped network. With :N it searches."""

    folder: Path

    def file(self, env_id: str) -> Path:
        return self.folder / f"{env_id}.safetensors"

    def __call__(
        self,
        game: Game,
        seed: int | None,
        simulations: int = 0,
        temperature: float = 0.0,
        device: str = "cpu",
    ) -> PolicyAgent:
        if not self.file(game.id).exists():
            raise UserError(f"{game.id} has no champion")
        # On the CPU its exported twin plays, which needs no torch.
        file = self.file(game.id).with_suffix(".onnx") if device == "cpu" else self.file(game.id)
        policy = saved_policy(file, game, device)
        agent = PolicyAgent(policy, seed, simulations, temperature, calibrate=False)
        agent.weight_files = [self.file(game.id)]
        return agent


V0 = Champion(CHAMPIONS)
