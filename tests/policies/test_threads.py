"""A network that runs in parts, on several threads, gives what it gives in one."""

import threading

import pytest
import torch
from small_runs import SMALL, policies_in, resume, small_run, stop_in, without_figures  # noqa: F401
from support import DOMINANCE, GIGANTOSAURUS, random_steps

import dino_envs
from dino_envs.policies.threads import MIN_ROWS, cpu_threads, map_on_threads, row_parts

ROWS = 3 * MIN_ROWS + 5
NETWORKS = [
    (DOMINANCE, {"kind": "lines-v1", "width": 4}),
    (DOMINANCE, {"kind": "conv", "width": 4}),
    (GIGANTOSAURUS, {"kind": "ring", "width": 8, "memory": 3}),
]


def policy_and_observation(env_id=DOMINANCE, network=NETWORKS[0][1]):
    *_, t = random_steps(dino_envs.make_batch(env_id, ROWS), 9)
    return dino_envs.Policy.build(env_id, network, seed=0), torch.from_numpy(t.observation)


def outputs_and_gradients(policy, observation):
    """Also the gradient of a penalty on the gradient, which needs a second backward pass."""
    memory = torch.ones(ROWS, policy.memory_size) if policy.memory_size else None
    logits, values, _ = policy.outputs(observation, memory=memory)
    loss = (torch.linspace(0, 1, ROWS) * (logits.logsumexp(dim=1) + values[:, 0].square())).mean()
    weights = list(policy.network.parameters())
    first = torch.autograd.grad(loss, weights, create_graph=True)
    second = torch.autograd.grad(sum(each.square().sum() for each in first), weights, materialize_grads=True)
    return [logits, values, *first, *second]


@pytest.mark.parametrize(("env_id", "network"), NETWORKS, ids=lambda each: str(each)[:20])
def test_outputs_and_gradients_are_those_of_one_thread(env_id, network):
    policy, observation = policy_and_observation(env_id, network)
    expected = outputs_and_gradients(policy, observation)
    with cpu_threads(3, by_rows=True):
        assert len(row_parts(ROWS)) == 3
        found = outputs_and_gradients(policy, observation)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_every_part_runs_in_the_policys_precision():
    policy, observation = policy_and_observation(DOMINANCE, {"kind": "mlp", "width": 8})
    policy.bfloat16 = True
    with cpu_threads(3, by_rows=True):
        logits = policy.outputs(observation).logits
    assert logits.any() and torch.equal(logits, logits.bfloat16().float())


def test_a_hook_sees_all_the_rows_at_once():
    policy, observation = policy_and_observation()
    seen = []
    policy.network.value_layer.register_forward_hook(lambda layer, inputs, output: seen.append(len(output)))
    with cpu_threads(3, by_rows=True):
        policy.outputs(observation)
    assert seen == [ROWS]


def test_the_parts_run_at_once_in_the_callers_mode_and_an_error_reaches_the_caller():
    together = threading.Barrier(2, timeout=60)

    def modes(part):
        together.wait()
        return part, torch.is_grad_enabled(), torch.get_num_threads()

    with torch.no_grad():
        assert map_on_threads(modes, "ab") == [("a", False, 1), ("b", False, 1)]
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda part: (together.wait(), 1 / part), [1, 0])


@pytest.mark.parametrize(
    "section",
    [{"ppo": {"rollout_steps": 16}}, {"alphazero": {"simulations": 2, "rollout_steps": 2}}],
    ids=str,
)
def test_a_run_on_two_threads_starts_none_of_torchs_and_resumes_exactly(section):
    general = {key: value for key, value in SMALL.items() if key != "ppo"} | {"network": NETWORKS[0][1]}
    (algorithm,) = section
    steps = 2 * 2 * MIN_ROWS * section[algorithm]["rollout_steps"]
    config = (
        general | section | {"algorithm": algorithm, "num_envs": 2 * MIN_ROWS, "threads": 2, "steps": steps}
    )
    threads = set()

    def note_threads(run, metrics):
        threads.add((torch.get_num_threads(), len(row_parts(2 * MIN_ROWS))))

    small_run("whole", config=config, callbacks=note_threads)
    with pytest.raises(KeyboardInterrupt):
        small_run("broken", config=config, callbacks=stop_in("broken"))
    assert threads == {(1, 2)} and policies_in(resume("broken")) == policies_in("whole")
