"""Train from a YAML config: python training/train.py CONFIG [--out DIR] [--steps N] ...

This is `dino-envs train`. In a script of your own, call `dino_envs.train(config, out, steps=...)`.
"""

import sys

from dino_envs.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
