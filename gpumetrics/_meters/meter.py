"""What all meters share: updating, merging, saving and loading."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, check_backend_name
from gpumetrics._backends.protocol import Backend, Rows
from gpumetrics._docstrings import documented
from gpumetrics._inputs.faults import raise_on_faults
from gpumetrics._inputs.groups import RowKeys, read_keys
from gpumetrics._inputs.labels import plain_label
from gpumetrics._inputs.names import key_names
from gpumetrics._inputs.rows import Batch, NanPolicy, check_nan_policy
from gpumetrics._inputs.shapes import Axis, plain_axis
from gpumetrics._meters import narrow, saving
from gpumetrics._meters.contents import segments_of
from gpumetrics._meters.device_state import DeviceState
from gpumetrics._meters.grouped import summed
from gpumetrics._meters.state import Counted, State, score_family
from gpumetrics._metrics.arrays import Array, read_only, to_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced


class MeterArguments(TypedDict, total=False):
    """The options of every meter that do not bear on the type of its result."""

    pos_label: Any
    nan_policy: NanPolicy
    backend: BackendName
    samplewise: bool | None


class Meter(ABC):
    """Each batch goes to the state of its device. All else is in one base state."""

    _hard = False
    _only_counts = False

    @untraced
    def __init__(
        self,
        *,
        pos_label: Any = None,
        nan_policy: NanPolicy = "raise",
        backend: BackendName = None,
        axis: Axis = None,
        samplewise: bool | None = None,
    ) -> None:
        check_nan_policy(nan_policy)
        check_backend_name(backend)
        self._pos_label = plain_label(pos_label)
        self._nan_policy = nan_policy
        self._backend_name = backend
        self._axis = plain_axis(axis)
        self._samplewise = None if samplewise is None else bool(samplewise)
        _check_samplewise(self._axis, self._samplewise, None)
        self._fixed = State()
        """What the settings say of every batch."""
        self._base = State()
        """What was merged or loaded, the kind of the batches, and what no backend could audit."""
        self._on_devices: dict[Backend, DeviceState] = {}
        self._home: Backend | None = None
        """That of the last GPU that a batch came from."""

    @untraced
    @documented()
    def update(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> None:
        """Take in a batch, without waiting for its GPU.

        Bad shapes and types raise now, and change nothing. Bad values are counted, and make
        `compute` raise. The batch's arrays may be reused at once.

        Args:
            groups: A key for each row, in every batch or in none. New keys may come at any time.

        Raises:
            ValueError: If the shapes disagree with each other, or with those of earlier batches.
            TypeError: If a column cannot be read, or its scores or keys cannot join earlier ones.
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
            self._only_counts and groups is None,
        )
        rows, backend, base = batch.rows, batch.backend, self._base
        tasks, names = batch.tasks, batch.names
        is_empty = 0 in rows.scores.shape
        family = None if self._hard or is_empty else score_family(rows.scores.dtype)
        row_keys = key_kind = None
        if batch.layout is not None:
            _check_samplewise(self._axis, self._samplewise, 0 in batch.layout.task_axes)
        if self._samplewise:
            if groups is not None:
                raise ValueError(
                    "A samplewise meter has a result for each sample, and takes no groups. To pool "
                    "samples by a key, pass axis='all' instead, and a key for each value."
                )
            tasks, names = tasks[1:], {what: names[what] for what in names.keys() - {"tasks"}}
        elif groups is not None:
            row_keys = read_keys(groups, batch.layout or rows.scores.shape[-1], backend)
            key_kind, names = None if is_empty else row_keys.kind, names | key_names(groups)
        is_grouped = groups is not None
        # Taking the rows is one step, and comes last. So an interrupt takes all of them or none.
        if (
            tasks != base.tasks
            or family != base.family
            or is_grouped is not base.is_grouped
            or key_kind != base.key_kind
            or batch.host_audit
            or (names and names != base.names)
        ):
            audit = Audit() if is_empty else batch.host_audit or Audit()
            self._base = base + State(family, tasks, audit, {}, [], [], is_grouped, key_kind, names)
        if not is_empty:
            self._take(self._on_devices.get(backend) or self._start_on(backend), rows, row_keys)

    @property
    @untraced
    def groups(self) -> Numbers | None:
        """The keys so far, ascending, which order the results. It is None without groups."""
        return read_only(self._keys()) if self._base.is_grouped else None

    @untraced
    def reset(self) -> None:
        """Forget all rows. This works in place, so a captured CUDA graph stays valid."""
        self._replace(State())

    @untraced
    def merge(self, other: Self) -> Self:
        """Add the rows of another meter.

        Args:
            other: A meter of the same kind and settings, on any device. It is left as it is.

        Returns:
            This meter.

        Raises:
            ValueError: If the settings or the shapes of the tasks differ.
            TypeError: If `other` is no meter, or its scores are of a type that cannot join these.
        """
        if not isinstance(other, Meter):
            raise TypeError(f"Only a meter can be merged, not a {type(other).__name__}.")
        self._require_settings(other._settings())
        self._absorb(other._state())
        if self._home is None and self._backend_name is None:
            self._home = other._home
        return self

    @untraced
    def state_dict(self) -> dict[str, Any]:
        """All that the meter holds.

        Returns:
            Plain values, which JSON and `torch.load(weights_only=True)` take, and which any backend
            and any later release can load.
        """
        return saving.save(self._settings(), self._smallest(self._state()))

    @untraced
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the meter's rows, in place, by saved ones.

        Args:
            state: What `state_dict` gave, on a meter with the same settings.

        Raises:
            ValueError: If the settings differ, or the state is damaged or from a later release.
            TypeError: If `state` is not a mapping.
        """
        settings, loaded = saving.load(state)
        self._require_settings(settings)
        self._replace(self._smallest(loaded))

    @abstractmethod
    def _take(self, on_device: DeviceState, rows: Rows, row_keys: RowKeys | None) -> None: ...

    @abstractmethod
    def _keys(self) -> Array: ...

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The meter's name, and its arguments that bear on the result."""
        return {
            "pos_label": self._pos_label,
            "nan_policy": self._nan_policy,
            "axis": copy(self._axis),
            "samplewise": self._samplewise,
        }

    def _tasks(self, state: State) -> tuple[int, ...]:
        """Before the first batch, a meter with tasks has none."""
        if state.tasks is None:
            return () if self._axis in (None, "all") else (0,)
        if not self._samplewise:
            return state.tasks
        pieces = [part.table for part in state.counted] + [rows.classes for rows in state.rows]
        return sum(map(len, pieces)) // max(math.prod(state.tasks), 1), *state.tasks

    def _smallest(self, state: State) -> State:
        state = replace(state, counted=summed(state.counted))
        return state if self._samplewise else narrow.smallest(state)

    def _start_on(self, backend: Backend) -> DeviceState:
        on_device = self._on_devices[backend] = DeviceState(backend)
        if backend.device is not None:
            self._home = backend
        return on_device

    def _replace(self, state: State) -> None:
        names = {what: given for what, given in self._base.names.items() if "tasks" in what}
        state = self._fixed + State(tasks=self._base.tasks, names=names) + state
        self._base += State(audit=Audit(interruptions=1))
        for on_device in self._on_devices.values():
            on_device.clear()
        self._base = state

    def _require_settings(self, theirs: dict[str, Any]) -> None:
        for name, ours in self._settings().items():
            if theirs.get(name) != ours and (name != "samplewise" or ours or theirs.get(name)):
                raise ValueError(
                    f"The meters differ in {name}: this one has {ours!r}, and the other "
                    f"{theirs.get(name)!r}. Make both with the same settings."
                )

    def _state(self, rows_to_host: bool = True) -> State:
        """A snapshot. Its tables are copies, and its rows are never written to."""
        state = self._base + State()
        for on_device in self._on_devices.values():
            with on_device.accumulator.settled():
                tables = {key: to_host(table) for key, table in on_device.tables.items()}
                state += State(
                    audit=on_device.accumulator.audit(),
                    tables={key: table.copy() for key, table in tables.items() if table.any()},
                    rows=on_device.rows(),
                    counted=on_device.counted,
                )
        state.counted = [part._replace(table=to_host(part.table)) for part in state.counted]
        return (
            replace(state, rows=[rows.map(to_host) for rows in state.rows])
            if rows_to_host
            else state
        )

    def _checked_state(self) -> State:
        state = self._state(rows_to_host=False)
        self._raise_on_faults(state.audit)
        return state

    def _raise_on_faults(self, audit: Audit) -> None:
        raise_on_faults(audit, self._pos_label, self._nan_policy == "omit")

    def _absorb(self, state: State) -> None:
        """Add a state that is on the host, and that nobody else will write to."""
        joint = self._base + state
        has_narrow = state.tables or any(piece.narrow for piece in state.rows)
        if joint.is_grouped:
            joint.counted = summed(joint.counted)
        self._base = narrow.folded(joint) if has_narrow and not self._samplewise else joint

    def _configure(self, settings: dict[str, Any], backend: BackendName) -> None:
        arguments = {name: value for name, value in settings.items() if name != "meter"}
        type(self).__init__(self, **arguments, backend=backend)

    @untraced
    def __deepcopy__(self, memo: object) -> Self:
        return empty_copy(self).merge(self)

    def __copy__(self) -> Self:
        return self.__deepcopy__(None)

    @untraced
    def __getstate__(self) -> dict[str, Any]:
        return {"backend": self._backend_name, "state": self.state_dict()}

    @untraced
    def __setstate__(self, pickled: dict[str, Any]) -> None:
        settings, state = saving.load(pickled["state"])
        self._configure(settings, pickled["backend"])
        self._absorb(self._smallest(state))

    def __repr__(self) -> str:
        settings = {k: v for k, v in self._settings().items() if k != "samplewise" or v is not None}
        name = settings.pop("meter")
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


def _check_samplewise(axis: Any, samplewise: bool | None, has_samples: bool | None) -> None:
    """`has_samples` says whether `axis` leaves out the first axis, if a batch has shown that."""
    if has_samples is None:
        axes = [0] if axis in (None, "all") else axis if isinstance(axis, list) else [axis]
        has_samples = False if 0 in axes else min(axes) > 0 or None
    if samplewise and has_samples is False:
        raise ValueError(
            f"With samplewise=True, the samples run along the first axis. So axis must name the "
            f"others that hold rows, such as (1, 2, 3) for images, and not {axis!r}."
        )
    if samplewise is None and has_samples and isinstance(axis, list):
        raise ValueError(
            f"axis={tuple(axis)} leaves out the first axis. If each batch brings new images along "
            "it, pass samplewise=True. If it holds the same models or tasks each time, pass "
            "samplewise=False."
        )


AnyMeter = TypeVar("AnyMeter", bound=Meter)


class Snapshot(NamedTuple):
    """All that one meter has to tell another, on the host."""

    settings: dict[str, Any]
    state: State


def snapshot_of(meter: Meter) -> Snapshot:
    return Snapshot(meter._settings(), meter._state())


def add_snapshot(meter: Meter, snapshot: Snapshot) -> None:
    """Raises if the settings differ. Nobody may write to the snapshot's arrays afterwards."""
    meter._require_settings(snapshot.settings)
    meter._absorb(snapshot.state)


def empty_copy(meter: AnyMeter) -> AnyMeter:
    empty = object.__new__(type(meter))
    empty._configure(meter._settings(), meter._backend_name)
    empty._home = meter._home
    return empty


def gpu_of(meter: Meter) -> int | None:
    """The last GPU that a batch came from."""
    return None if meter._home is None else meter._home.device


class TableMeter(Meter):
    """A meter that only counts rows into bins, so that its state does not grow with the rows."""

    _only_counts = True
    _table_name = "thresholds"
    _bins: Bins

    def _take(self, on_device: DeviceState, rows: Rows, row_keys: RowKeys | None) -> None:
        if row_keys is not None:
            # To find a batch's groups would take a wait, so its rows are held for a while.
            on_device.store(rows, row_keys, self._hard)
            if on_device.holds_enough_to_count(math.prod(rows.tasks)):
                self._count_held_rows(on_device)
        elif self._samplewise:
            accumulator, bins = on_device.accumulator, self._bins
            table = accumulator.zeros(rows.tasks + bins.shape, bins.dtype(rows.weighted))
            accumulator.count(rows, bins, table)
            self._base.counted.append(Counted(table, rows.weighted))
        else:
            if len(on_device.tables) < 2:  # both at once, so that no later update allocates
                for weighted in (False, True):
                    on_device.table((self._table_name, weighted), rows, self._bins)
            table = on_device.tables[self._table_name, rows.weights is not None]
            on_device.accumulator.count(rows, self._bins, table)

    def _count_held_rows(self, on_device: DeviceState) -> None:
        with on_device.accumulator.settled():
            held = State(tasks=self._base.tasks, rows=on_device.rows(), is_grouped=True)
        if held.rows:
            segments = segments_of(on_device.backend, held, counting=True)
            keys = segments.batch.keys
            counted = Counted(segments.tables(self._bins_for_groups(keys)), held.weighted, keys)
            on_device.replace_rows(summed([*on_device.counted, counted]))

    def _bins_for_groups(self, keys: Array) -> Bins:
        """Those in which the stored rows of these groups are counted."""
        return self._bins

    def _state(self, rows_to_host: bool = True) -> State:
        for on_device in self._on_devices.values() if self._base.is_grouped else ():
            self._count_held_rows(on_device)
        return super()._state(rows_to_host)

    def _keys(self) -> Array:
        return self._total(self._state()).keys

    def _total(self, state: State) -> Counted:
        """The table of all the rows, with the tasks' own axes and then any groups'."""
        tasks, shape = self._tasks(state), self._bins.shape
        if state.counted:
            (total,) = summed(state.counted)
            return (
                total
                if state.is_grouped
                else total._replace(table=total.table.reshape(tasks + shape))
            )
        if state.is_grouped:
            return Counted(self._bins.empty_table((*tasks, 0), False), False, np.zeros(0, np.int64))
        empty = self._bins.empty_table((math.prod(tasks),) if tasks else (), weighted=False)
        table: Array = sum(state.tables.values(), empty)
        return Counted(table.reshape(tasks + shape), state.weighted)
