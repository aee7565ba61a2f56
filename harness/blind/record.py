"""The custodian's record of what was handed out, scored and released."""

from typing import Any, Self

from harness.blind.chain import Altered, Chain, Link
from harness.blind.hashes import faults, hashes_of
from harness.store.folder import FROZEN, OUTPUTS, RECORD, RunFolder


class CustodianRecord(Chain):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder, RECORD)
        self._folder = folder

    @classmethod
    def of_frozen(cls, folder: RunFolder, protocols: list[Link]) -> Self:
        """The record, checked against the frozen protocols. Each lists the other, so a deleted entry is noticed."""
        record = cls(folder)
        noted = [link["protocol"] for link in record.of("frozen")]
        present = [link.digest for link in protocols]
        if noted != present:
            raise Altered(folder, [f"{FROZEN if set(noted) - set(present) else RECORD}/ lacks entries"])
        return record

    def handed_out(self) -> set[str]:
        """The cases whose labels have left with a kit or an export."""
        return {id for link in self.of("kit", "export") for id in link["development"]}

    def hand_out(self, event: str, development: list[str], **entry: Any) -> None:
        self.add(event=event, **entry, development=sorted(set(development) - self.handed_out()))

    def runs(self) -> list[str]:
        """The seals that have been scored, in order."""
        return list(dict.fromkeys(link["seal"] for link in self.of("scoring")))

    def scoring(self) -> Link | None:
        """The scoring that the folder's results came from."""
        digest = self._last_outputs().get("scoring")
        return next((link for link in self.links if link.digest == digest), None)

    def note_outputs(self, scoring: Link | None) -> None:
        outputs = {"scoring": scoring and scoring.digest, "files": hashes_of(self._folder, OUTPUTS)}
        if any(self._last_outputs()[key] != value for key, value in outputs.items()):
            self.add(event="outputs", **outputs)

    def output_faults(self, names: tuple[str, ...] = OUTPUTS) -> list[str]:
        noted = {name: hash for name, hash in self._last_outputs()["files"].items() if name.split("/")[0] in names}
        return faults(noted, hashes_of(self._folder, names))

    def _last_outputs(self) -> dict[str, Any]:
        return next((link.document for link in reversed(self.of("outputs"))), {"scoring": None, "files": {}})
