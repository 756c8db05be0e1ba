"""A released name is never removed or renamed. New names may be added."""

from pathlib import Path

from contracts.public_interface import list_public_names


def test_every_released_name_still_exists(deployment):
    released_names = Path(__file__).with_name("released_interface.txt").read_text().splitlines()
    deployment.build_index()
    with deployment.start_service() as service:
        assert sorted(set(released_names) - list_public_names(service)) == []
