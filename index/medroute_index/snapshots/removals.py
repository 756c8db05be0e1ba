"""What an earlier snapshot must not serve, because a later export has removed it."""

from contextlib import closing
from pathlib import Path

from medroute_index.snapshots.catalogue import Catalogue
from medroute_index.snapshots.manifest import CATALOGUE_FILE
from medroute_index.snapshots.snapshot import read_exported_doctors
from medroute_index.store.tables import Removals


def find_removals(earlier_directory: Path, later_directory: Path) -> Removals:
    """Raises SnapshotError if either snapshot's doctors or catalogue can't be read."""
    earlier_ids, later_ids = (
        frozenset(doctor.doctor_id for doctor in read_exported_doctors(directory) if doctor.active)
        for directory in (earlier_directory, later_directory)
    )
    with (
        closing(Catalogue(earlier_directory / CATALOGUE_FILE)) as earlier,
        closing(Catalogue(later_directory / CATALOGUE_FILE)) as later,
    ):
        consultation_ids = frozenset(earlier.list_ids_missing_from(later))
    return Removals(doctor_ids=earlier_ids - later_ids, consultation_ids=consultation_ids)
