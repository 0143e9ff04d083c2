"""`TrainingGames`: the games that every trainer plays, ours and yours."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dino_envs.agents.base import is_ours
from dino_envs.agents.mixtures import plain_agents_in
from dino_envs.agents.names import as_agent
from dino_envs.agents.scripts import random_kernel
from dino_envs.agents.seat_draws import LEARNER
from dino_envs.common.errors import UserError, brief, flag, keywords, whole_number
from dino_envs.common.imports import may_import
from dino_envs.common.limits import check_memory
from dino_envs.common.threads import thread_count
from dino_envs.engine.chance import mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS, Symmetries
from dino_envs.engine.game import MAX_GAMES, WHY_MAX_GAMES, Game
from dino_envs.envs import gpu_check, tensors
from dino_envs.envs.action_guard import NO_MOVE, ActionGuard, Legality, Proposal
from dino_envs.envs.kernels import EPISODE, NOT_ENDED, env_kernels
from dino_envs.envs.tensors import Records, Resident, host_copy, integer_tensor
from dino_envs.envs.torch_modes import keeps_tensors
from dino_envs.experience.gpu_check import compare_with_cpu
from dino_envs.experience.kernels import FIRST_SEAT_KEY, NEW_EPISODE, Request, TrainingStep, advance_kernel
from dino_envs.experience.opponents import HostOpponent, Question, read_mixture
from dino_envs.experience.roster import Roster
from dino_envs.experience.saving import check_endings, check_episodes, check_shapes, results_of
from dino_envs.experience.tables import Table, empty_step, new_episodes, new_games, table_arrays
from dino_envs.experience.transitions import TransitionRecorder, Transitions
from dino_envs.policies.model import SELF


class TrainingGames:
    """A batch of games for training, in torch tensors, in which it is always the learner's turn.

    Each episode draws the learner's seat and its opponent, and the opponents' moves are played inside `step`.
    Against `"self"` the learner holds the other seats too. An episode that ends is replaced at once, and one
    that ends before the learner's first move is skipped.

    Args:
        env_id: The game's id, such as `dominance-v0`.
        num_envs: The number of games that are played at once, N.
        opponents: One opponent, a list, a dict of weights, or a list of `(opponent, weight)` pairs. An
            opponent is an agent's name, a live agent, a `Policy` or `"self"`. A `Policy` plays its likeliest
            action, with the weights that it has at that moment.
        seed: The seed of the episodes, or `None` for a fresh one. Episode `i` has the same deal and dice as
            in `make_batch`.
        transitions: Whether to record the learner's decisions for `transitions()`.
        symmetries: Whether the learner sees each episode under a random symmetry, and acts in that view.
        mixed_tables: Whether each seat draws its own opponent. Otherwise one opponent holds all the other
            seats.
        named_agents: A dict that gives your own names to live agents, for use in `opponents`. Other live
            agents are called `agent-0`, `agent-1` and so on, in the order in which they are first given.
        device: Where the games are stepped and the tensors are kept: `cpu`, `cuda` or `cuda:N`.
        threads: The most CPU threads that step the games, or `None` for the available cores.
        allow_imports: Whether an opponent's policy file may import the network that it names.
        **options: The game's options, such as `players=3`.

    Attributes:
        game: The game, with its options.
        num_envs: The number of games, N.
        device: The torch device of the games and their tensors.
        named_agents: The live agents by the names that you gave them.

    Raises:
        UserError: If an argument is invalid, or the games would not fit in memory.
    """

    @keeps_tensors
    def __init__(
        self,
        env_id: str | Sequence[Table],
        num_envs: int = 256,
        *,
        opponents: Any = "self",
        seed: int | None = None,
        transitions: bool = False,
        symmetries: bool = False,
        mixed_tables: bool = False,
        named_agents: Mapping[str, Any] | None = None,
        device: Any = "cpu",
        threads: int | None = 1,
        allow_imports: bool = False,
        **options: Any,
    ) -> None:
        self.tables = _tables_of(env_id, num_envs, opponents, options)
        self.game = self.tables[0].game
        self.num_envs = rows = sum(table.num_envs for table in self.tables)
        self.device = device = tensors.games_device(device)
        self.threads = thread_count(threads)
        self.named_agents = keywords("named_agents", named_agents)
        for agent in self.named_agents.values():
            as_agent(agent, self.game)  # refuses what is no agent, even if it is never drawn
        self._seed_key = seed_key(seed)
        _check_fits(self.game, rows, flag("transitions", transitions))

        every = self.game.symmetries
        count = len(every.actions) if flag("symmetries", symmetries) else 1
        self._symmetries = Symmetries(
            *(torch.tensor(maps[:count], dtype=torch.int64, device=device) for maps in vars(every).values())  # type: ignore[arg-type]
        )
        games = [table.game for table in self.tables]
        self._roster = Roster(games, rows, device, flag("allow_imports", allow_imports))
        self._rows = torch.arange(rows, device=device)
        self._every_row = torch.ones(rows, dtype=torch.bool, device=device)
        self._tables = Resident(table_arrays(self.tables, count, flag("mixed_tables", mixed_tables), device))
        self._games = Resident(new_games(self.tables, device))
        self._episodes = Resident(new_episodes(rows, self._roster.script_memory, device))
        self._guard = self._new_guard()
        self._recorder = TransitionRecorder(self.game, rows, device) if transitions else None
        self._set_mixtures([table.opponents for table in self.tables])

        self._is_dealt = False
        self._current: TrainingStep | None = None
        self._steps = 0
        self._moves_left_out: Tensor | int = 0  # by `step(only=...)`

    def _new_guard(self) -> ActionGuard:
        legal_bits, symmetry = self._games.tensors.legal_bits, self._episodes.tensors.symmetry
        return ActionGuard(Legality(legal_bits, symmetry, self._symmetries.actions, may_forfeit=False))

    # Playing

    @keeps_tensors
    def reset(self, seed: int | None = None) -> TrainingStep:
        """Start a new episode in every game.

        Decisions that were still waiting for their result never become transitions.

        Args:
            seed: A seed whose episodes 0 to N - 1 are started. Without one, the first call uses the
                constructor's seed, and later calls go on to the next episodes.

        Returns:
            The learner's first decision in each game.
        """
        if self._is_dealt:
            self.check()
        games = self._games.tensors
        if seed is not None or not self._is_dealt:
            games.seed.fill_(self._seed_key if seed is None else seed_key(seed))
            games.rng_state[:, EPISODE] = self._rows - self.num_envs
        self._episodes.tensors.empty_streak.zero_()
        self._is_dealt = True
        return self._start_recording(self._advance(torch.full_like(self._rows, NEW_EPISODE)))

    def current(self) -> TrainingStep:
        """Return the step that the last `reset` or `step` returned.

        Raises:
            UserError: If the games have not been reset.
        """
        if self._current is None:
            raise UserError("call reset() first")
        return self._current

    @keeps_tensors
    def step(self, actions: Any, only: Tensor | None = None) -> TrainingStep:
        """Play the learner's actions, and then the opponents' moves until it is the learner's turn again.

        Args:
            actions: One integer action for each game, `(N,)`.
            only: A Boolean tensor, `(N,)`, that marks the games to move. The others stay as they are. By
                default every game moves.

        Returns:
            The learner's next decisions, with the rewards and endings since these actions.

        Raises:
            UserError: If an action is illegal, in which case no game moves. On a GPU the error comes from a
                later call, or at once from `check`.
        """
        self.current()
        actions = integer_tensor("actions", actions, self.num_envs, self.device)
        is_playing = self._every_row if only is None else self._checked_choice_of_rows(only)
        step = self._advance(self._guard.checked_moves(Proposal(self._rows, actions, is_playing)))
        self._steps += 1
        if only is not None:
            self._moves_left_out = self._moves_left_out + (~is_playing).sum()
        if self._recorder is not None:
            self._recorder.note(actions, step)
        return step

    def _checked_choice_of_rows(self, only: Any) -> Tensor:
        if not isinstance(only, Tensor) or only.dtype != torch.bool or only.shape != (self.num_envs,):
            raise UserError(f"only must be a Boolean tensor of shape ({self.num_envs},), not {brief(only)}")
        return only.to(self.device).contiguous()

    def _advance(self, moves: Tensor) -> TrainingStep:
        self._current = None  # if an opponent fails, some rows are left at its turn
        step = empty_step(self.game, self.num_envs, self.device)
        self._launch(Request(moves, self._guard.flags, starts_step=True), step)
        while self._roster.asked and (replies := self._ask_opponents(step)) is not None:
            self._launch(Request(replies, self._guard.flags, starts_step=False), step)
        symmetry = self._episodes.tensors.symmetry
        self._current = step._replace(
            observation=permuted(step.observation, self._symmetries.observations, symmetry),
            action_mask=permuted(step.action_mask, self._symmetries.actions, symmetry),
        )
        self._guard.poll()
        return self._current

    def _launch(self, request: Request, step: TrainingStep) -> None:
        kernel = advance_kernel(self.game.spec, self._roster.scripts)
        out = step._replace(final_states=Records(step.final_states, self.game.spec.dtype))
        groups = self._games, self._tables, self._roster.arrays, self._episodes, request, out
        tensors.launch(kernel, self.device, self.num_envs, *groups, threads=self.threads)

    def _ask_opponents(self, step: TrainingStep) -> Tensor | None:
        """One move in each row where a network or an agent on the host has its turn, or None if none has."""
        movers = self._episodes.tensors.seats.gather(1, step.player[:, None])[:, 0]
        movers = torch.where(step.action_mask.any(dim=1), movers, LEARNER)
        waiting = [index for index in movers.unique().tolist() if index != LEARNER]
        if not waiting:
            return None
        everything = Question(
            self._rows, step.observation, step.action_mask, step.player, step.first, step.key
        )
        replies = torch.full_like(self._rows, NO_MOVE)
        for index in waiting:
            rows = (movers == index).nonzero()[:, 0]
            replies[rows] = self._roster.asked[index].choose(everything.of(rows), self._seat_ids)
        return replies

    def _seat_ids(self, rows: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """The ids in an agent's context."""
        return mix_arrays(host_copy(self._episodes.tensors.key)[rows], FIRST_SEAT_KEY + seats)

    @keeps_tensors
    def stagger(self, most_moves: int = 64) -> TrainingStep:
        """Play a random number of random moves in each game, so that the episodes do not all end together.

        Between weak players, episodes are all about equally long. Games that start together then stay in
        step, and a whole rollout may hold no ending. The random moves are not recorded as transitions, and
        `scores` starts afresh.

        Args:
            most_moves: The most moves that the learner makes in one game. The fewest is 0.

        Returns:
            The learner's next decisions.
        """
        step = self.current()
        lengths = step.key % (whole_number("most_moves", most_moves, 0, 100_000) + 1)
        for move in range(most_moves):
            actions = torch.empty_like(self._rows)
            tensors.launch(random_kernel, self.device, self.num_envs, step.action_mask, step.key, actions)
            step = self._advance(self._guard.checked_moves(Proposal(self._rows, actions, move < lengths)))
        self._roster.take_scores()
        return self._start_recording(step)

    def copy_in_self_play(self) -> "TrainingGames":
        """Internal: copy the games and their dice, with the learner in every seat and nothing recorded."""
        self.current()
        other = copy.copy(self)
        other._games, other._episodes = copy.deepcopy((self._games, self._episodes))
        other._episodes.tensors.seats.fill_(LEARNER)
        other._roster, other._guard, other._recorder = self._roster.in_self_play(), other._new_guard(), None
        return other

    # What happened

    @keeps_tensors
    def transitions(self) -> Transitions:
        """Return the transitions that were completed since the last call, in order of time.

        A transition runs from one of the learner's decisions to the same seat's next decision, or to the end
        of the episode.

        Returns:
            A `Transitions` of tensors, with one row for each decision.

        Raises:
            UserError: If the games were made without `transitions=True`.
        """
        if self._recorder is None:
            raise UserError("these games do not record transitions: make them with transitions=True")
        self.current()
        self.check()
        self._recorder.pair_noted_steps(self.final_observation)
        return self._recorder.take()

    def _start_recording(self, step: TrainingStep) -> TrainingStep:
        if self._recorder is not None:
            self._recorder.pair_noted_steps(self.final_observation)
            self._recorder.drop_open_decisions()
            self._recorder.start_from(step)
        return step

    def final_observation(self, step: TrainingStep) -> Tensor:
        """Return every seat's last observation of the episodes that ended in a step.

        Args:
            step: A step that these games returned.

        Returns:
            The observations by absolute seat, `(N, 4, ...)` int8. They are zeros where no episode ended.
        """
        shape = self._games.tensors.states.bytes.shape
        if not isinstance(step, TrainingStep) or step.final_states.shape != shape:
            raise UserError(f"final_observation takes a step of these games, not {brief(step)}")
        final = step.observation.new_empty((self.num_envs, MAX_PLAYERS, *self.game.observation_shape))
        states = Records(step.final_states, self.game.spec.dtype)
        places = torch.where(step.final_symmetry == NOT_ENDED, NOT_ENDED, self._rows)
        kernel = env_kernels(self.game.spec).observe_endings
        tensors.launch(kernel, self.device, self.num_envs, states, places, final)
        symmetry = step.final_symmetry.clamp(min=0)[:, None].expand(-1, MAX_PLAYERS).flatten()
        return permuted(final.flatten(0, 1), self._symmetries.observations, symmetry).view(final.shape)

    def scores(self) -> dict[str, tuple[float, int]]:
        """Return the learner's results in the episodes that ended since the last call.

        Returns:
            A dict from each opponent's name to the learner's mean share of the win against it, and the number
            of episodes. There is no entry for `"self"`.
        """
        self.check()
        return {name: (total / count, count) for name, (total, count) in self._roster.take_scores().items()}

    @property
    def moves(self) -> int:
        """The running total of moves in all games, including the opponents' moves.

        On a GPU, reading it waits for the device, unless the only opponent is `"self"`.
        """
        by_opponents = (
            0 if self._roster.is_self_play_alone else int(self._episodes.tensors.opponent_moves.sum())
        )
        return self._steps * self.num_envs - int(self._moves_left_out) + by_opponents

    @property
    def pays_points(self) -> Tensor:
        """Whether each game's `reward` option is `points`, `(N,)` bool."""
        return self._tables.tensors.pays_points.clone()

    def state(self) -> Tensor:
        """Return each game's whole state, hidden parts included, for centralised critics, int8 `(N, ...)`.

        It is the position of `current()`, in the layout of `Batch.state`: by absolute seat, and without the
        symmetry under which the learner sees it.
        """
        truth = self.current().observation.new_empty((self.num_envs, *self.game.state_high.shape))
        kernel, states = env_kernels(self.game.spec).reveal, self._games.tensors.states
        tensors.launch(kernel, self.device, self.num_envs, states, truth, threads=self.threads)
        return truth

    @property
    def templates(self) -> np.ndarray:
        """Internal: for each row, a state that holds only the settings of its table, as a search needs."""
        templates = np.concatenate([table.game.template for table in self.tables])
        return templates.view(self.game.spec.dtype).repeat([table.num_envs for table in self.tables])

    def symmetry(self) -> Tensor:
        """Return the symmetry under which each episode is seen, as `(N,)` indices into `game.symmetries`."""
        return self._episodes.tensors.symmetry.clone()

    def seats_in_play(self) -> Tensor:
        """Return which seats the learner holds and has moved for in the current episode, `(N, 4)` bool."""
        episodes = self._episodes.tensors
        return (episodes.seats == LEARNER) & (episodes.decisions > 0)

    def check(self) -> None:
        """Wait for the device, and report any illegal action that has not been reported yet.

        Raises:
            UserError: If an earlier `step` on a GPU was given an illegal action.
        """
        self._guard.report()

    # Opponents

    @keeps_tensors
    def set_opponents(self, opponents: Any) -> None:
        """Change the opponents of the episodes that start from now on.

        Args:
            opponents: The new opponents, in any form that the constructor accepts.
        """
        self._set_mixtures([opponents] * len(self.tables))

    def live_opponents(self) -> list[Any]:
        """Return the agent objects that can be drawn or are still seated, for `load_state_dict`."""
        return [member.given for member in self._roster.members if member.given is not None]

    def users_agents(self) -> list[Any]:
        """Internal: return the opponents that were made from a name by a user's factory."""
        named = [
            each for each in self._roster.members if isinstance(each, HostOpponent) and each.given is None
        ]
        return [agent for each in named for agent in plain_agents_in(each.agent) if not is_ours(agent)]

    def _set_mixtures(self, given: Sequence[Any]) -> None:
        name_of = self._roster.namer()
        mixtures = [read_mixture(opponents, self.named_agents, name_of) for opponents in given]
        self._roster.replace(mixtures, self._episodes.tensors.seats)
        self._check_the_device()

    def _check_the_device(self) -> None:
        """Compare a GPU with the CPU. Each set of scripted opponents has a kernel of its own to compare."""
        for table in self.tables:
            gpu_check.check_once(
                compare_with_cpu, table.game, self.device, self._roster.scripts, TrainingGames
            )

    # Saving

    def _kept_tensors(self) -> dict[str, Tensor]:
        games = self._games.tensors
        own = {"states": games.states.bytes, "rng_state": games.rng_state, "seed": games.seed}
        return own | self._episodes.tensors._asdict()

    def _identity(self) -> dict[str, Any]:
        return {
            "tables": [[table.game.id, table.game.options, table.num_envs] for table in self.tables],
            "symmetries": self._tables.tensors.symmetries,
            "mixed_tables": self._tables.tensors.is_mixed,
            "transitions": self._recorder is not None,
        }

    def _all_seat_ids(self) -> np.ndarray:
        entries = np.arange(self.num_envs * MAX_PLAYERS)
        return self._seat_ids(entries // MAX_PLAYERS, entries % MAX_PLAYERS)

    @keeps_tensors
    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the games' state, as tensors and plain values.

        The state holds the games, their dice, the unfinished transitions and the memories of built-in
        opponents. It names the opponents, but holds no live agent and no weights.
        """
        self.check()
        state = {name: tensor.clone() for name, tensor in self._kept_tensors().items()}
        recorded = None
        if self._recorder is not None and self._current is not None:
            self._recorder.pair_noted_steps(self.final_observation)
            recorded = self._recorder.state_dict()
        return state | {
            "identity": self._identity(),
            "opponents": self._roster.state_dict(self._all_seat_ids()),
            "recorded": recorded,
            "seed_key": self._seed_key,
            "is_running": self._current is not None,
            "steps": self._steps,
            "moves_left_out": int(self._moves_left_out),
            "results": None if self._current is None else results_of(self._current),
        }

    @classmethod
    def for_state(cls, state: Mapping[str, Any], device: torch.device) -> "TrainingGames":
        """Internal: make games into which `state` can be loaded."""
        identity = state["identity"]
        return cls(
            [Table(Game(env_id, **options), rows, SELF) for env_id, options, rows in identity["tables"]],
            transitions=identity["transitions"],
            symmetries=identity["symmetries"] > 1,
            mixed_tables=identity["mixed_tables"],
            device=device if device.type == "cuda" else "cpu",
            allow_imports=may_import(),
        )

    @keeps_tensors
    def load_state_dict(self, state: Mapping[str, Any], live_opponents: Sequence[Any] | None = None) -> None:
        """Restore the games from a saved state. `current()` then returns the step at which they were saved.

        Args:
            state: What `state_dict` returned, on any device, for games with the same id, options, `num_envs`,
                `symmetries`, `mixed_tables` and `transitions`.
            live_opponents: What `live_opponents()` returned when the state was saved, or copies of those
                agents. It can be left out if these games were given the same agent objects as opponents.

        Raises:
            UserError: If the state is damaged, comes from games with other settings, or had an agent object
                as an opponent that is missing.
        """
        before = None if self._current is None else (self.state_dict(), self.live_opponents())
        try:
            self._load(state, live_opponents)
        except (KeyError, TypeError, IndexError, AttributeError, RuntimeError, ValueError) as error:
            if before is not None:
                self._load(*before)
            if isinstance(error, UserError):
                raise
            raise UserError(f"the saved games are damaged, or are not from state_dict: {error!r}") from None

    def _load(self, state: Mapping[str, Any], live_opponents: Sequence[Any] | None) -> None:
        for key, own in self._identity().items():
            if not _is_same(state["identity"][key], own):
                raise UserError(
                    f"the saved games had other {key}: {brief(state['identity'][key], 300)}. "
                    "Make these games with the same arguments as the saved ones."
                )
        check_shapes(state, self._kept_tensors())
        results = state.get("results") or {}  # release 0.3.0 kept none
        if results:
            check_shapes(results, results_of(empty_step(self.game, self.num_envs, self.device)))
            check_endings(results, self.tables, self._tables.tensors.symmetries)
        members = self._roster.members_in(state["opponents"], live_opponents)
        if state["is_running"]:
            check_episodes(state, self.tables, len(members), self._tables.tensors.symmetries)

        self._current = None
        for name, tensor in self._kept_tensors().items():
            tensor.copy_(state[name])
        self._roster.load_state_dict(state["opponents"], members, self._all_seat_ids())
        self._check_the_device()
        self._seed_key, self._steps = int(state["seed_key"]), int(state["steps"])
        self._moves_left_out = int(state.get("moves_left_out", 0))
        self._is_dealt = bool(state["is_running"])
        if not self._is_dealt:
            self._episodes.tensors.seats.fill_(LEARNER)
            return
        waiting = self._advance(torch.full_like(self._rows, NO_MOVE))
        self._current = waiting._replace(
            **{name: each.to(self.device, copy=True) for name, each in results.items()}
        )
        self._start_recording(self._current)
        if self._recorder is not None:
            self._recorder.load_state_dict(state["recorded"])


def permuted(rows: Tensor, permutations: Any, chosen: Tensor) -> Tensor:
    """Return each row under its `chosen` one of the `permutations` of its entries."""
    if len(permutations) == 1:
        return rows
    return rows.flatten(1).gather(1, permutations[chosen]).view(rows.shape)


def _is_same(saved: Any, own: Any) -> bool:
    """An option that was added since the games were saved has its default, and so is no difference."""
    if isinstance(saved, dict) and isinstance(own, dict):
        return all(key in own and _is_same(saved[key], own[key]) for key in saved)
    if isinstance(saved, list) and isinstance(own, list):
        return len(saved) == len(own) and all(map(_is_same, saved, own))
    return bool(saved == own)


def _tables_of(env_id: Any, num_envs: Any, opponents: Any, options: dict[str, Any]) -> list[Table]:
    """Return the tables that share the rows.

    Our trainers give whole tables in place of an id, since a config's variants have rows of their own.
    """
    if isinstance(env_id, list) and env_id and all(isinstance(table, Table) for table in env_id):
        return env_id
    rows = whole_number("num_envs", num_envs, 1, MAX_GAMES, WHY_MAX_GAMES)
    return [Table(Game(env_id, **options), rows, opponents)]


def _check_fits(game: Game, rows: int, records: bool) -> None:
    view_bytes = game.layout.observation_high.size + game.num_actions
    views = 4 + 2 * MAX_PLAYERS * records
    check_memory(
        "the training games", rows * (3 * game.template.nbytes + views * view_bytes), "Lower num_envs."
    )
