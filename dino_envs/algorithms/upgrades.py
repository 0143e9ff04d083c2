"""Load checkpoints of formats 1 to 3, which kept an algorithm as tensors under fixed names."""

import collections
import itertools
from typing import Any

import numpy as np
import torch

from dino_envs.agents.policy import PolicyAgent
from dino_envs.agents.seat_draws import LEARNER
from dino_envs.algorithms.alphazero import AlphaZero
from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.muon import Muon
from dino_envs.algorithms.ppo import PPO
from dino_envs.algorithms.state import KIND, Node, is_node, policy_node, state_of
from dino_envs.algorithms.state_loading import load_optimizer
from dino_envs.common.terminal import say
from dino_envs.engine.chance import AGENT_STREAM, SEAT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.envs.kernels import EPISODE
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.roster import MissingOpponentError
from dino_envs.policies.model import SELF
from dino_envs.policies.network_state import load_network_tensors
from dino_envs.policies.state_trees import STRUCTURE, unflatten_state
from dino_envs.policies.tensor_files import Tensors, under

_CHANGES = "changed settings"  # in an optimiser's state, beside the weights' numbers
_OPPONENT_DRAW, _SYMMETRY_DRAW, _SEAT_DRAWS = range(3)  # the streams of an episode's key in format 2
_MOVED_MODULES = {
    f"dino_envs.algorithms.{old}": "dino_envs.algorithms.rollout" for old in ("actor", "minibatches")
}


def load_earlier_format(algorithm: Algorithm, tensors: Tensors) -> None:
    """Load the parts of our own trainers directly, and give a subclass's parts to `load_state_dict`."""
    has_a_buffer = any(name.startswith("buffer/") for name in tensors)
    if has_a_buffer and isinstance(algorithm, PPO):  # format 1 does not say what wrote it
        raise ValueError("it was trained with algorithm: alphazero")
    load_network_tensors(algorithm.network, under("network", tensors))
    _load_optimizers(algorithm, tensors)
    ours = {"network", "optimizer", "state", "attribute"}
    if isinstance(algorithm, PPO):
        ours |= _load_ppo(algorithm, tensors)
    elif isinstance(algorithm, AlphaZero):
        ours |= _load_alphazero(algorithm, tensors)
    saved_by_subclass = {name: each for name, each in tensors.items() if name.partition("/")[0] not in ours}
    algorithm.load_state_dict(_attributes(algorithm, tensors) | saved_by_subclass)


def _board_key(name: str, index: int) -> str:
    return f"{name}-{index}" if index else name


def _numbered(tensors: Tensors) -> dict[int, Tensors]:
    numbers = sorted({int(name.partition("/")[0]) for name in tensors})
    return {number: under(str(number), tensors) for number in numbers}


def _as_arrays(tensors: Tensors) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _optimizer_node(saved: dict[Any, Any], optimizer: Any) -> Node:
    """Format 3 left out the settings that were at their defaults, and earlier formats left out all."""
    states = {number: state for number, state in saved.items() if number != _CHANGES}
    defaults = {"lr": optimizer.defaults["lr"]} if "lr" in getattr(optimizer, "defaults", ()) else {}
    return {
        KIND: "optimizer",
        "state": states,
        "changes": [defaults | each for each in saved.get(_CHANGES, [])],
    }


def _load_optimizers(algorithm: Algorithm, tensors: Tensors) -> None:
    nodes = []
    for index, optimizer in enumerate(algorithm.optimizers):
        saved = under(f"optimizer/{index}", tensors)
        nodes.append(
            _optimizer_node(unflatten_state(saved) if STRUCTURE in saved else _numbered(saved), optimizer)
        )
    if getattr(algorithm.settings, "optimizer", None) == "muon" and isinstance(
        algorithm.optimizers[-1], Muon
    ):
        _regroup_for_muon(algorithm, nodes)
    for optimizer, node in zip(algorithm.optimizers, nodes):
        load_optimizer(optimizer, node["state"], node["changes"])


def _regroup_for_muon(algorithm: Algorithm, nodes: list[Node]) -> None:
    """Muon had every matrix without "head" in its name. A weight that changes optimiser starts afresh."""
    old_groups: list[list[int]] = [[], []]
    for name, weight in algorithm.network.named_parameters():
        old_groups[weight.ndim == 2 and "head" not in name].append(id(weight))
    for optimizer, node, old_ids in zip(algorithm.optimizers, nodes, old_groups):
        by_id = {old_ids[number]: state for number, state in node["state"].items() if number < len(old_ids)}
        weights = optimizer.param_groups[0]["params"]
        node["state"] = {number: by_id[id(each)] for number, each in enumerate(weights) if id(each) in by_id}


def _load_ppo(ppo: PPO, tensors: Tensors) -> set[str]:
    """Return the prefixes that were read."""
    ppo.snapshots = _numbered(under("snapshots", tensors))
    keys = [_board_key("games", index) for index in range(len(ppo.actors))]
    for actor, key in zip(ppo.actors, keys):
        saved = under(key, tensors)
        _load_games(actor.games, saved)
        if saved:
            actor.memory = torch.empty_like(actor.memory).copy_(saved["memory"])
    return {"snapshots", *keys}


def _load_alphazero(alphazero: AlphaZero, tensors: Tensors) -> set[str]:
    """Return the prefixes that were read."""
    keys = set()
    for index, board in enumerate(alphazero.boards):
        buffer, games = _board_key("buffer", index), _board_key("games", index)
        columns, game = under(buffer, tensors), board.setup.game
        if alphazero.steps and columns["observations"].shape[1:] != game.observation_shape:
            raise ValueError(f"its buffer's observations have shape {tuple(columns['observations'].shape)}")
        board.replay.load_state_dict({"columns": columns, "is_dict": True})
        _load_games(board.games, under(games, tensors))
        keys |= {buffer, games}
    return keys


def _load_games(games: TrainingGames, tensors: Tensors) -> None:
    """Format 1 kept no games, so new ones are dealt."""
    if STRUCTURE in tensors:
        games.load_state_dict(unflatten_state(tensors))
    elif tensors:
        games.load_state_dict(_games_of_format_2(games, tensors))
    else:
        games.reset()


def _games_of_format_2(games: TrainingGames, tensors: Tensors) -> dict[str, Any]:
    """Return a state for `games`. Format 2 kept a batch for each table, and left the seats to be drawn."""
    state, first_row = games.state_dict(), 0
    for index, table in enumerate(games.tables):
        rows = slice(first_row, first_row + table.num_envs)
        _upgrade_table(state, index, rows, _as_arrays(under(str(index), tensors)), table.game.players)
        first_row = rows.stop
    if "is_new" in tensors:
        is_learners = state["seats"].cpu() == LEARNER
        state["decisions"][is_learners] = (~tensors["is_new"]).long()[is_learners].to(games.device)
    else:  # AlphaZero's, in which the learner holds every seat
        state["decisions"].fill_(1)

    # All tables now share one seed, so their episodes are numbered apart from here on.
    rounds = int(state["rng_state"][:, EPISODE].max()) + 1
    state["rng_state"][:, EPISODE] = rounds * games.num_envs + torch.arange(games.num_envs)
    return state


def _upgrade_table(
    state: dict[str, Any], table: int, rows: slice, old: dict[str, np.ndarray], players: int
) -> None:
    seed, episodes = int(old["seed"][0]), old["luck"][:, EPISODE]
    keys = mix_arrays(mix_arrays(seed, SEAT_STREAM), episodes)
    members = state["opponents"]["members"]
    own = [index for index, member in enumerate(members) if member["table"] == table]
    seats = _old_seats(
        keys, [members[index] for index in own], own, players, state["identity"]["mixed_tables"]
    )

    # A seat's count, and its memory, were left over from an earlier episode unless its id was of this one.
    seat_numbers = episodes[:, None] * players + np.arange(players)
    has_moved = old["ids"] == mix_arrays(mix_arrays(seed_key(seed), AGENT_STREAM), seat_numbers)

    state["states"][rows] = torch.from_numpy(old["states"]).view(len(keys), -1)
    state["rng_state"][rows] = torch.from_numpy(old["luck"])
    state["key"][rows] = torch.from_numpy(keys)
    state["symmetry"][rows] = torch.from_numpy(
        mix_arrays(keys, _SYMMETRY_DRAW) % state["identity"]["symmetries"]
    )
    state["seats"][rows] = torch.from_numpy(seats)
    state["decisions"][rows] = 0
    state["decisions"][rows, :players] = torch.from_numpy(old["decisions"] * has_moved)
    state["script_memory"][rows] = 0
    for old_index, index in enumerate(own):
        if f"memory/{old_index}" in old:
            memory = old[f"memory/{old_index}"].reshape(len(keys), players, -1)
            is_its_own = has_moved & (seats[:, :players] == index)
            home = members[index].get("memory", state["script_memory"])
            home[rows, :players, : memory.shape[2]] += torch.from_numpy(memory * is_its_own[:, :, None]).to(
                home.device
            )


def _old_seats(
    keys: np.ndarray, members: list[Any], indexes: list[int], players: int, is_mixed: bool
) -> np.ndarray:
    odds = np.cumsum([member["weight"] for member in members])
    streams = _SEAT_DRAWS + np.arange(players) if is_mixed else np.full(players, _OPPONENT_DRAW)
    drawn = np.searchsorted(odds / odds[-1], mix_arrays(keys[:, None], streams) / 2**62, side="right")
    seated_as = np.array(
        [LEARNER if member["name"] == SELF else index for member, index in zip(members, indexes)]
    )
    seats = np.full((len(keys), MAX_PLAYERS), LEARNER)
    seats[:, :players] = seated_as[np.minimum(drawn, len(odds) - 1)]
    seats[np.arange(len(keys)), keys % players] = LEARNER
    return seats


def _attributes(algorithm: Algorithm, tensors: Tensors) -> dict[str, Any]:
    """Return the nodes of a subclass's own attributes, in today's form."""
    saved = under("state", tensors)
    if saved:
        old = {name: unflatten_state(under(name, saved)) for name in unflatten_state(under("~order", saved))}
    else:
        old = _attributes_of_format_2(under("attribute", tensors))
    converter = _NodesOfFormat3(algorithm)
    nodes = {name: converter.node(node, f"self.{name}") for name, node in old.items()}
    # The nodes of the policy and its network come first, as others may be aliases of them.
    own = {"policy": state_of(algorithm, algorithm.initial_state)["policy"]}
    return own | {
        name: each if is_node(each) else {KIND: "scalar", "value": each} for name, each in nodes.items()
    }


def _attributes_of_format_2(saved: Tensors) -> dict[str, Node]:
    """Return them as in format 3. Format 2 kept modules, optimisers and tensors, but not their kinds."""
    nodes: dict[str, Node] = {}
    for name in sorted({key.partition("/")[0] for key in saved}):
        parts = under(name, saved)
        if name in saved:
            flags = {"is_parameter": False, "requires_grad": None, "is_with_network": True}
            nodes[name] = {"kind": "tensor", "value": saved[name], **flags}
        elif all("/" in key for key in parts):
            nodes[name] = {"kind": "optimizer", "state": _numbered(parts)}
        else:
            nodes[name] = {"kind": "module", "state": parts, "is_like_network": False}
    return nodes


def _class_name(kind: type) -> list[str]:
    return [kind.__module__, kind.__qualname__]


class _NodesOfFormat3:
    """Translates the nodes of a checkpoint of format 3 into today's.

    In format 3, an object was loaded into whatever `__init__` had left at the same path.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._initial = algorithm, algorithm.initial_state

    def node(self, old: Node, path: str) -> Any:
        there = self._initial.objects.get(path)
        match old["kind"]:
            case "plain":
                return self._data(old["value"], path)
            case "constant" if there is None:
                return {KIND: "unchanged", "value": None}
            case "alias":
                is_network = old["of"] == "network"
                return {KIND: "alias", "of": "self.policy.network" if is_network else f"self.{old['of']}"}
        return self._mutable(old, path, there) | {"origin": path}

    def _mutable(self, old: Node, path: str, there: Any) -> Node:
        match old["kind"]:
            case "constant":
                return {KIND: "fixed"}
            case "array":
                return {KIND: "array", "value": old["value"]}
            case "tensor":
                requires_grad = old["requires_grad"] or getattr(there, "requires_grad", False)
                return old | {KIND: "tensor", "grad": None, "requires_grad": requires_grad}
            case "generator":
                library = {"dict": "numpy", "tuple": "python"}.get(type(old["state"]).__name__, "torch")
                return {KIND: "generator", "library": library, "state": old["state"], "device": "cpu"}
            case "optimizer":
                return _optimizer_node(old["state"], there)
            case "module":
                return self._module(old)
            case "policy":
                return self._policy(old, path)
            case "agent":
                return self._agent(old, path, there)
            case "stateful":
                return self._stateful(old, path, there)
            case "record":
                return self._record(old, path, there)
            case "dict":
                items = [self.node(part, f"{path}[{key!r}]") for key, part in old["parts"].items()]
                keys = [self._data(key, "") for key in old["parts"]]
                return _container(type(there) if isinstance(there, dict) else dict, items) | {"keys": keys}
        kind = {"list": list, "tuple": tuple, "deque": collections.deque}[old["kind"]]
        items = [self.node(part, f"{path}[{index}]") for index, part in enumerate(old["parts"])]
        return _container(kind, items, old["maxlen"])

    def _data(self, value: Any, path: str) -> Any:
        """Return the node of plain data, which format 3 held as it was."""
        if isinstance(value, dict):
            items = [self._data(part, f"{path}[{key!r}]") for key, part in value.items()]
            node = _container(dict, items) | {"keys": [self._data(key, "") for key in value]}
        elif isinstance(value, list | tuple | set | collections.deque):
            items = [self._data(part, f"{path}[{index}]") for index, part in enumerate(value)]
            node = _container(type(value), items, getattr(value, "maxlen", None))
        else:
            return value
        return node | {"origin": path}

    def _module(self, old: Node) -> Node:
        flags = old.get("requires_grad", [])
        return {
            KIND: "module",
            "like": "self.policy.network" if old["is_like_network"] else None,
            "weights": old["state"],
            "requires_grad": flags,
            "grads": [None] * len(flags),
            "attributes": itertools.repeat({"training": old["is_training"]}) if "is_training" in old else [],
            "is_with_network": True,
        }

    def _policy(self, old: Node, path: str) -> Node:
        like = self._initial.objects.get(path, self._algorithm.policy)
        return policy_node(like, self.node(old["network"], f"{path}.network"))

    def _agent(self, old: Node, path: str, there: Any) -> Node:
        parts = dict(zip(("_key", "_decisions"), old["draws"]))
        if old["policy"] is not None:
            if there is None:
                there = PolicyAgent(self._algorithm.policy, **old["settings"])
                parts = vars(there) | parts
            parts["policy"] = self.node(old["policy"], f"{path}.policy")
        return {KIND: "object", "class": _class_name(type(there)), "parts": parts}

    def _stateful(self, old: Node, path: str, there: Any) -> Node:
        if old["buffer_capacity"] is not None:
            return {KIND: "buffer", "capacity": old["buffer_capacity"], "state": old["state"]}
        if not isinstance(there, TrainingGames):
            return {KIND: "stateful", "state": old["state"]}
        try:
            there.load_state_dict(old["state"])
        except MissingOpponentError:
            say(
                f"The checkpoint does not say who the opponents of {path} were, so new episodes start.",
                True,
            )
        return {KIND: "fixed"}

    def _record(self, old: Node, path: str, there: Any) -> Node:
        module, name = old["class"] if there is None else _class_name(type(there))
        named = {"class": [_MOVED_MODULES.get(module, module), name]}
        if issubclass(self._initial.find_class(*named["class"]) or object, tuple):
            items = [self.node(part, f"{path}[{index}]") for index, part in enumerate(old["parts"].values())]
            return _container(tuple, items) | named
        parts = {field: self.node(part, f"{path}.{field}") for field, part in old["parts"].items()}
        return {KIND: "object", "parts": parts} | named


def _container(kind: type, items: list[Any], maxlen: int | None = None) -> Node:
    return {KIND: "container", "class": _class_name(kind), "items": items, "maxlen": maxlen}
