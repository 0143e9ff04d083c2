"""TRL: fine-tune a small language model on `expert`'s transcripts, and count its readable moves.

It needs `pip install trl`, and downloads the model from the Hugging Face Hub.
"""

import argparse

import numpy as np
from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline
from trl import SFTConfig, SFTTrainer

import dino_envs

ENV, TRANSCRIPTS = "gigantosaurus-v0", "expert_transcripts.jsonl"
TEST_SEED = 10_000  # the transcripts are of seed 0


def held_out_questions(count: int) -> list[tuple[str, dict[int, str], int]]:
    """A prompt, its legal moves and `expert`'s move, from some way into each of `count` episodes."""
    env, expert = dino_envs.make_text(ENV, opponent="expert"), dino_envs.make_agent("expert", ENV, seed=0)
    questions = []
    for number in range(count):
        prompt, info = env.reset(seed=TEST_SEED + number)
        for _ in range(1 + number % 20):
            (action,) = expert.act(info["observation"][None], info["action_mask"][None])
            question = prompt, info["moves"], action
            prompt, _, terminated, truncated, info = env.step(f"Move: {info['moves'][action]}")
            if terminated or truncated:
                break
        questions.append(question)
    return questions


def examine(when: str) -> None:
    generate = pipeline("text-generation", model.eval(), tokenizer=tokenizer)
    readable, as_expert = [], []
    for prompt, moves, experts_action in questions:
        chat = [{"role": "user", "content": prompt}]
        (answer,) = generate(chat, max_new_tokens=24, do_sample=False, return_full_text=False)
        action = dino_envs.read_move(answer["generated_text"], moves)
        readable.append(action is not None)
        as_expert.append(action == experts_action)
    counts = f"{np.sum(readable)} of {len(questions)} replies are readable moves"
    print(f"{when}, {counts}, and {np.sum(as_expert)} are expert's.", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--updates", type=int, default=40, help="of two decisions each")
parser.add_argument("--questions", type=int, default=40)
arguments = parser.parse_args()

dino_envs.export_games(ENV, ["expert"], episodes=40, out=TRANSCRIPTS)
transcripts = load_dataset("json", data_files=TRANSCRIPTS, split="train")
# With a prompt and a completion, TRL trains on the reply alone.
examples = transcripts.map(
    lambda line: {"prompt": line["messages"][:1], "completion": line["messages"][1:]},
    remove_columns=transcripts.column_names,
)

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
questions = held_out_questions(arguments.questions)
examine("Before")
settings = SFTConfig(
    output_dir="runs/trl",
    max_steps=arguments.updates,
    per_device_train_batch_size=2,
    learning_rate=2e-4,
    max_length=None,
    bf16=False,
    gradient_checkpointing=False,
    report_to="none",
)
SFTTrainer(model, settings, train_dataset=examples, processing_class=tokenizer).train()
examine("After")
