"""Log a run to Weights & Biases through a callback. It stays offline: `wandb sync` uploads it later."""

import wandb

import dino_envs


class WeightsAndBiases(dino_envs.Callback):
    def on_start(self, run: dino_envs.RunView) -> None:
        self.log = wandb.init(project="dino-envs", name=run.path.name, config=run.config, mode="offline")

    def on_log(self, run: dino_envs.RunView, metrics: dict[str, float]) -> None:
        self.log.log(metrics, step=run.steps)

    def on_end(self, run: dino_envs.RunView) -> None:
        self.log.finish()


dino_envs.train("gigantosaurus-quickstart", steps=300_000, callbacks=[WeightsAndBiases()])
