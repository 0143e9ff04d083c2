"""Keep an algorithm's own attributes in its checkpoints, and say which ones cannot be kept."""

import collections
import copy
import warnings
from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from dino_envs.algorithms.capturing import Capturer, Node, TooManyPartsError, is_plain
from dino_envs.algorithms.optimizer_state import optimizer_state_in
from dino_envs.algorithms.restoring import CannotMakeError, Restorer
from dino_envs.policies.state_trees import UnsavableError, flatten_state, unflatten_state
from dino_envs.policies.tensor_files import Tensors, prefixed, under

PREFIX, PREFIX_UP_TO_FORMAT_2 = "state", "attribute"
_ORDER = "~order"  # the attributes' names, since a later one may be an alias of an earlier one
_MADE_BY_CODE = (
    "module",
    "optimizer",
    "stateful",
    "policy",
    "agent",
    "generator",
    "list",
    "tuple",
    "dict",
    "deque",
)


class AttributeKeeper:
    def __init__(self, algorithm: Any) -> None:
        self._algorithm = algorithm
        self._initial: dict[str, Any] | None = None
        self._awaited: dict[str, Node] = {}  # saved objects that the algorithm has not made again yet
        self._restored_at: int | None = None
        self._warnings_given: set[str] = set()
        self._assignments: collections.Counter[str] = collections.Counter()

    def note_initial_values(self) -> None:
        """Plain values that never change are not saved, as they may follow keys that a resume changes."""
        if self._initial is None:
            self._initial = {name: copy.deepcopy(value) for name, value in self._own() if is_plain(value)}

    def _own(self) -> Iterable[tuple[str, Any]]:
        """Without those that a class lists in `not_saved`, or names in its own `tensors` or `restore`."""
        excluded: set[str] = set()
        handled: set[str] = set()
        for owner in type(self._algorithm).__mro__:
            excluded.update(vars(owner).get("not_saved", ()))
            if owner.__module__.startswith("dino_envs."):
                continue
            for method in (vars(owner).get("tensors"), vars(owner).get("restore")):
                handled.update(getattr(getattr(method, "__code__", None), "co_names", ()))
        for name, value in vars(self._algorithm).items():
            is_always_kept = isinstance(value, nn.Module | Optimizer | Tensor)
            if name not in excluded and (is_always_kept or name not in handled):
                yield name, value

    def _is_as_at_first(self, name: str, value: Any) -> bool:
        initial = self._initial or {}
        return (
            name in initial
            and is_plain(value)
            and type(value) is type(initial[name])
            and value == initial[name]
        )

    def _is_remade(self, name: str) -> bool:
        return self._assignments[name] > 1

    def tensors(self) -> Tensors:
        capturer, saved = Capturer(self._algorithm.policy), {}
        for name, value in self._own():
            if self._is_as_at_first(name, value):
                continue
            try:
                node = capturer.attribute(name, value)
                if node["kind"] != "constant":
                    saved[name] = flatten_state(node | {"is_remade": self._is_remade(name)})
            except TooManyPartsError:
                capturer.left_out.append(f"{name} (it has too many parts: store many rows in a ReplayBuffer)")
            except UnsavableError as error:
                capturer.left_out.append(f"{name} (its {error})")
        if capturer.left_out:
            self._warn(
                f"A checkpoint cannot keep {_listed(capturer.left_out)}, so a resumed run may differ. "
                "Give the object state_dict and load_state_dict methods, or list the attribute in not_saved."
            )
        if self._awaited and self._algorithm.steps != self._restored_at:
            self._warn_of_loss(self._awaited)
        saved |= {name: flatten_state(node) for name, node in self._awaited.items()}

        tensors = prefixed(_ORDER, flatten_state(list(saved))) if saved else {}
        for name, parts in saved.items():
            tensors |= prefixed(name, parts)
        return prefixed(PREFIX, tensors)

    def restore(self, tensors: Tensors) -> None:
        algorithm = self._algorithm
        nodes = self._nodes_in(tensors)
        self._awaited, self._restored_at = {}, algorithm.steps
        self._restorer = Restorer(algorithm.policy)
        new_values, unmade = {}, {}
        for name, node in nodes.items():
            if node.get("is_remade"):
                self._assignments[name] += 2
            existing = vars(algorithm).get(name)
            try:
                value = self._restorer.restore(node, existing, name)
            except CannotMakeError:
                unmade[name] = node
            else:
                if value is not existing or name not in vars(algorithm):
                    new_values[name] = value
        if not unmade:
            vars(algorithm).update(new_values)
            return

        # The algorithm's own code has to make something again. Whatever it tests in order to do so, such as
        # a flag or another attribute, has to stay as `__init__` left it.
        held_back = unmade | {name: nodes[name] for name in new_values}
        for name, node in held_back.items():
            # One that is assigned again and again is meant to start afresh each time.
            is_made_once = node["kind"] in _MADE_BY_CODE and not node.get("is_remade")
            if is_made_once and vars(algorithm).get(name) is None:
                self._awaited[name] = node
        self._warn_of_loss([name for name in held_back if name not in self._awaited])

    def on_assignment(self, name: str, value: Any) -> Any:
        """An object that is made late gets its saved state as soon as it is assigned."""
        if value is not None:
            self._assignments[name] += 1
        if value is None or name not in self._awaited:
            return value
        try:
            return self._restorer.restore(self._awaited.pop(name), value, name)
        except (CannotMakeError, ValueError, KeyError, RuntimeError):
            self._warn_of_loss([name])
            return value

    def _nodes_in(self, tensors: Tensors) -> dict[str, Node]:
        saved = under(PREFIX, tensors)
        if not saved:
            return self._nodes_of_format_2(under(PREFIX_UP_TO_FORMAT_2, tensors))
        return {name: unflatten_state(under(name, saved)) for name in unflatten_state(under(_ORDER, saved))}

    def _nodes_of_format_2(self, saved: Tensors) -> dict[str, Node]:
        """It kept modules, optimisers and tensors, and did not say which was which."""
        nodes: dict[str, Node] = {}
        for name in sorted({key.partition("/")[0] for key in saved}):
            parts = under(name, saved)
            if name in saved:
                flags = {"is_parameter": False, "requires_grad": False, "is_with_network": True}
                nodes[name] = {"kind": "tensor", "value": saved[name], **flags}
            elif all("/" in key for key in parts):
                nodes[name] = {"kind": "optimizer", "state": optimizer_state_in(parts)}
            else:
                nodes[name] = {"kind": "module", "state": parts, "is_like_network": False}
        return nodes

    def _warn_of_loss(self, names: Iterable[str]) -> None:
        if names := list(names):
            self._warn(
                f"The checkpoint holds {_listed(names)}, which could not be put back, so this run may "
                "differ from an unbroken one. Make every module and optimiser in __init__."
            )

    def _warn(self, message: str) -> None:
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            warnings.warn(f"{type(self._algorithm).__name__}: {message}", stacklevel=2)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more
