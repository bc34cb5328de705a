"""From a study's `[network]` to each worker's link and speed."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Positive, Seed, checked
from fedsim.core.errors import InputError, located, unknown
from fedsim.core.notation import listed, parse
from fedsim.network.distributions import Distribution
from fedsim.network.link import BYTES_PER_MEGABIT, Link


class Quantity(NamedTuple):
    default: float
    unit: float
    """In bytes and seconds."""
    least: float
    most: float
    allowed: str


QUANTITIES = {
    "up": Quantity(math.inf, BYTES_PER_MEGABIT, 1e-12, math.inf, "a rate in Mbit/s must be above 0"),
    "down": Quantity(math.inf, BYTES_PER_MEGABIT, 1e-12, math.inf, "a rate in Mbit/s must be above 0"),
    "latency": Quantity(0.0, 1e-3, 0, 1e15, "a time in ms must be 0 or more, and finite"),
    "compute": Quantity(0.0, 1e-6, 0, 1e15, "a time in µs must be 0 or more, and finite"),
    "jitter": Quantity(0.0, 1.0, 0, 10, "a logarithm's deviation must be from 0 to 10"),
    "dropout": Quantity(0.0, 1.0, 0, 0.99, "a chance must be from 0 to 0.99"),
}
"""What each worker has of its own."""
KEYS = (*QUANTITIES, "server", "name", "devices", "encoding", "decimal", "seed")


def check_keys(table: Mapping[str, Any]) -> None:
    with located("network"):
        for key in table.keys() - KEYS:
            if key in ("deadline", "wait_for"):
                raise InputError(f"'{key}' is the method's key. Put it above [network], or in a [[run]].")
            raise unknown("key", key, KEYS)


def _allowed(key: str, values: Array, holder: str) -> Array:
    quantity = QUANTITIES[key]
    if (wrong := ~((quantity.least <= values) & (values <= quantity.most))).any():
        place = int(wrong.argmax())
        whose = f"{holder} {place + 1} has" if holder else "it is"
        raise InputError(f"{key}: {quantity.allowed}, and {whose} {values[place]:g}")
    return values


def _values(key: str, given: Any, workers: int, rng: np.random.Generator) -> Array:
    if listed(given):
        if len(each := checked(key, given, list[float])) != workers:
            raise InputError(f"{key}: per_worker has {len(each)} values, and needs {workers}, one a worker")
        return _allowed(key, np.array(each), "entry")
    if isinstance(given, str) and given.strip()[:1].isalpha():
        return _allowed(key, checked(key, given, Distribution).draw(rng, workers), "draw")
    try:
        number = parse(given) if isinstance(given, str) else given
    except InputError:
        raise InputError(
            f"{key}: give a plain number without its unit, not '{given}': {QUANTITIES[key].allowed}"
        ) from None
    return _allowed(key, np.full(workers, checked(key, number, float)), "")


def _dealt(values: Array, workers: int, seed: int) -> Array:
    """With a device for each worker they are taken in order, and otherwise drawn, as evenly as can be."""
    if values.size == workers:
        return values
    rng = np.random.default_rng(seed)
    return rng.permutation(np.resize(rng.permutation(values), workers))


def _devices(table: Mapping[str, Any]) -> dict[str, Array]:
    from fedsim.data.options import DataOptions
    from fedsim.network.devices import read_devices

    path, encoding = checked("devices", table["devices"], str), checked("encoding", table.get("encoding", "utf-8"), str)
    decimal = checked("decimal", table.get("decimal"), Literal[".", ","] | None)
    with located(path):
        options = DataOptions(data=path, encoding=encoding, decimal=decimal, header=True)
        columns = read_devices(Path(path).expanduser(), options, QUANTITIES)
        return {key: _allowed(key, values, "device") for key, values in columns.items()}


@dataclass(frozen=True)
class Profile:
    values: Array
    """A row for each of `QUANTITIES` and a column a worker, in bytes and seconds."""
    server: float
    """Bytes a second, each way."""
    described: dict[str, Any]
    """In the study's units, and less the seed. A file stands as a digest of what was read."""

    @classmethod
    def of(cls, table: Mapping[str, Any], workers: int) -> "Profile":
        """A key of the table beats a column of `devices`, which beats the link that `name` names."""
        check_keys(table)
        with located("network"):
            seed = checked("seed", table.get("seed", 0), Seed)
            named = asdict(Link.create(table["name"])) if "name" in table else {}
            measured = _devices(table) if "devices" in table else {}
            described, rows = dict[str, Any](), []
            for number, (key, quantity) in enumerate(QUANTITIES.items(), 1):
                given, values = table.get(key, named.get(key)), np.full(workers, quantity.default)
                if key in measured and key not in table:
                    values = _dealt(measured[key], workers, seed)
                    described[key] = f"measured ({hashlib.sha256(measured[key].tobytes()).hexdigest()[:12]})"
                elif given is not None:
                    values = _values(key, given, workers, np.random.default_rng([seed, number]))
                    if np.any(values != quantity.default):
                        described[key] = given if isinstance(given, str) else float(given)
                rows.append(values * quantity.unit)
            if (server := table.get("server", named.get("server"))) is not None:
                described["server"] = server = checked("server", server, Positive)
        return cls(np.array(rows), (server or math.inf) * BYTES_PER_MEGABIT, described)

    def row(self, key: str) -> Array:
        return self.values[list(QUANTITIES).index(key)]  # type: ignore[no-any-return]

    @property
    def drops_out(self) -> bool:
        return bool(self.row("dropout").any())

    def of_worker(self, worker: int) -> dict[str, float | None]:
        """In the study's units. None is no limit."""
        own = {key: float(self.row(key)[worker] / quantity.unit) for key, quantity in QUANTITIES.items()}
        return {key: value if math.isfinite(value) else None for key, value in own.items()}
