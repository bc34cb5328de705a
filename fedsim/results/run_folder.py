"""One run's files, as a launch finds them."""

from pathlib import Path

from fedsim.core.errors import InputError
from fedsim.results import damage, layout, owned
from fedsim.results.records import DamagedError, read_run


class RunFolder:
    def __init__(self, root: Path, label: str) -> None:
        self.path = layout.run_folder(root, label)
        self.results = [self.path / name for name in (layout.HISTORY, *layout.ARRAYS)]

    def broken(self, last_round: int) -> list[Path]:
        """The results that are missing or cut short."""
        history, model, *others = self.results
        arrays = [model, *(path for path in others if path.exists() or owned.was_written(path))]
        broken = [path for path in arrays if not damage.array_is_whole(path)]
        return broken if damage.history_is_whole(history, last_round) else [history, *broken]

    def _remnants(self) -> list[Path]:
        """What is left of fedsim's files that were damaged."""
        record = self.path / layout.RECORD
        try:
            last_round, suspects = read_run(record)["last"]["round"], []
        except InputError as error:
            last_round, suspects = 0, [record] if isinstance(error, DamagedError) else []
        return list(filter(damage.is_remnant, suspects + self.broken(last_round)))

    def check(self, clearing: bool) -> None:
        """Refuse unless the run can be written here."""
        if clearing and self.path.is_symlink() and (self.path / layout.RECORD).exists():
            raise InputError(f"{self.path} is a symbolic link to a stored run. Remove the link, or use another --out.")
        files = [self.path / layout.RECORD, *(self.path / name for name in layout.CHECKPOINTS), *self.results]
        remnants = self._remnants()
        owned.check(path for path in files if path not in remnants)

    def make_way(self) -> None:
        """Whatever is left of a damaged file is kept under another name."""
        for path in self._remnants():
            owned.set_aside(path)

    def clear(self) -> None:
        """The record goes first: without it, whatever a kill leaves of the rest is never used."""
        if not self.path.is_dir():
            return
        remnants = self._remnants()
        files = set(self.path.iterdir()) - set(remnants)
        owned.remove(sorted(files, key=lambda path: path.name != layout.RECORD))
        for path in remnants:
            owned.set_aside(path)
        manifest = self.path / layout.MANIFEST
        if list(self.path.iterdir()) == [manifest] and not self.path.is_symlink():
            manifest.unlink()
            self.path.rmdir()
