"""What all meters share: updating, merging, saving and loading."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, check_backend_name
from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.protocol import Backend, Rows
from gpumetrics._inputs.faults import raise_on_faults
from gpumetrics._inputs.labels import plain_label
from gpumetrics._inputs.rows import Batch, NanPolicy, check_nan_policy
from gpumetrics._meters import saving
from gpumetrics._meters.ledger import Ledger
from gpumetrics._meters.state import State, joint_family, joint_tasks, score_family
from gpumetrics._metrics.arrays import to_host


class Meter(ABC):
    """Each batch goes to a ledger on its own device. Merged and loaded states go to the host's."""

    _hard = False

    def __init__(
        self,
        *,
        pos_label: Any = None,
        nan_policy: NanPolicy = "raise",
        backend: BackendName = None,
        axis: int | None = None,
    ) -> None:
        check_nan_policy(nan_policy)
        check_backend_name(backend)
        self._pos_label = plain_label(pos_label)
        self._nan_policy = nan_policy
        self._backend_name = backend
        self._axis = None if axis is None else operator.index(axis)
        self._family: str | None = None
        self._tasks: tuple[int, ...] | None = None
        self._audit = Audit()  # of what no backend saw: masks, text and other meters' rows
        self._ledgers: dict[Backend, Ledger] = {NUMPY: Ledger(NUMPY)}
        self._home: Backend = NUMPY  # the last GPU that a batch came from, if any

    def update(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> None:
        """Take in a batch, without waiting for its GPU.

        Bad shapes and types raise now, and change nothing. Bad values are counted, and make
        `compute` raise. The batch's arrays may be reused at once.
        """
        batch = Batch(
            y_true,
            y_score,
            sample_weight,
            self._pos_label,
            where,
            self._nan_policy,
            self._backend_name,
            self._axis,
            self._hard,
        )
        rows, backend = batch.rows, batch.backend
        if batch.tasks != self._tasks:
            joint_tasks(self._tasks, batch.tasks)
        if 0 not in rows.scores.shape:
            family = None if self._hard else score_family(rows.scores.dtype)
            if family != self._family:
                joint_family(self._family, family)
            self._take(self._ledgers.get(backend) or self._open_ledger(backend), rows)
            self._family = family
            if batch.audited_on_host:
                self._audit.add(batch.audit)
        self._tasks = batch.tasks

    def reset(self) -> None:
        """Forget all rows. This works in place, so a captured CUDA graph stays valid."""
        for ledger in self._ledgers.values():
            ledger.clear()
        self._family, self._audit = None, Audit()

    def merge(self, other: Self) -> Self:
        """Add the rows of another meter with the same settings, and return this one."""
        if not isinstance(other, Meter):
            raise TypeError(f"Only a meter can be merged, not a {type(other).__name__}.")
        self._require_settings(other._settings())
        self._absorb(other._state())
        if self._home is NUMPY and self._backend_name is None:
            self._home = other._home
        return self

    def state_dict(self) -> dict[str, Any]:
        """All that the meter holds, as plain values that any backend and later release can load."""
        return saving.save(self._settings(), self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the meter's rows, in place, by those saved from one with the same settings."""
        settings, loaded = saving.load(state)
        self._require_settings(settings)
        joint_tasks(self._tasks, loaded.tasks)
        self.reset()
        self._absorb(loaded)

    @abstractmethod
    def _take(self, ledger: Ledger, rows: Rows) -> None: ...

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The meter's name, and its arguments that bear on the result."""
        return {"pos_label": self._pos_label, "nan_policy": self._nan_policy, "axis": self._axis}

    def _open_ledger(self, backend: Backend) -> Ledger:
        ledger = self._ledgers[backend] = Ledger(backend)
        self._home = backend
        return ledger

    def _require_settings(self, theirs: dict[str, Any]) -> None:
        for name, own in self._settings().items():
            if theirs.get(name) != own:
                raise ValueError(
                    f"The meters differ in {name}: this one has {own!r}, and the other "
                    f"{theirs.get(name)!r}. Make both with the same settings."
                )

    def _state(self, rows_to_host: bool = True) -> State:
        """A snapshot. Its tables are copies, and its rows are never written to."""
        state = State(self._family, self._tasks, copy(self._audit))
        for ledger in self._ledgers.values():
            with ledger.intake.settled():
                state.audit.add(ledger.intake.audit())
                for key, table in ledger.tables.items():
                    cells = to_host(table)
                    if cells.any():
                        with np.errstate(over="ignore"):
                            state.tables[key] = cells + state.tables.get(key, 0)
                state.rows += [r.map(to_host) if rows_to_host else r for r in ledger.rows()]
        return state

    def _checked_state(self) -> State:
        state = self._state(rows_to_host=False)
        raise_on_faults(state.audit, self._pos_label, self._nan_policy == "omit")
        return state

    def _absorb(self, state: State) -> None:
        """Add a state that is on the host, and that nobody else will write to."""
        self._family, self._tasks = (
            joint_family(self._family, state.family),
            joint_tasks(self._tasks, state.tasks),
        )
        self._audit.add(state.audit)
        host = self._ledgers[NUMPY]
        host.adopt(state.rows)
        for key, table in state.tables.items():
            if key in host.tables:
                with np.errstate(over="ignore"):
                    host.tables[key] += table
            else:
                host.tables[key] = table.copy()

    def _blank(self) -> Self:
        """An empty meter like this one."""
        blank = object.__new__(type(self))
        blank._configure(self._settings(), self._backend_name)
        blank._home = self._home
        return blank

    def _configure(self, settings: dict[str, Any], backend: BackendName) -> None:
        arguments = {name: value for name, value in settings.items() if name != "meter"}
        type(self).__init__(self, **arguments, backend=backend)

    def __deepcopy__(self, memo: object) -> Self:
        return self._blank().merge(self)

    def __copy__(self) -> Self:
        return self.__deepcopy__(None)

    def __getstate__(self) -> dict[str, Any]:
        return {"backend": self._backend_name, "state": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        settings, state = saving.load(pickled["state"])
        self._configure(settings, pickled["backend"])
        self._absorb(state)

    def __repr__(self) -> str:
        settings = self._settings()
        name = settings.pop("meter")
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"
