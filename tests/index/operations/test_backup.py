import shutil
import stat

import pytest

import medroute
from medroute_core.errors import BuildRefusedError, StoreError
from medroute_index.store.tables import (
    AVAILABILITIES,
    ERASURES,
    LAST_BACKUP,
    RESTORE_GAP,
    Availability,
    StoreState,
)
from medroute_index.workspace import Workspace
from support import (
    PATIENT_TEXT_SENTINEL,
    find_files_containing,
    flip_byte,
    make_sentinel_consultation,
    run_cli,
)


def read_state(home):
    """Return the store's tables, without those that a backup or a restore writes."""
    tables = Workspace.from_directory(home).state_cache.state.tables
    names = tables.keys() - {LAST_BACKUP.name, RESTORE_GAP.name}
    return StoreState(None, {name: tables[name] for name in names})


def mark_unavailable(home, doctor_id):
    Workspace.from_directory(home).state_cache.update_state(
        lambda _: [AVAILABILITIES.make_update(doctor_id, Availability(away=True))]
    )


@pytest.fixture
def backup(deployment, tmp_path):
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    medroute.create_key("admin", home=deployment.home)
    medroute.erase(deployment.consultations[0]["consultation_id"], home=deployment.home)
    mark_unavailable(deployment.home, "d01")
    medroute.backup_store(tmp_path / "backup.json", home=deployment.home)
    return tmp_path / "backup.json"


def test_commands_fail_while_the_store_is_missing_until_it_is_restored(deployment, backup):
    initial_state = read_state(deployment.home)
    (deployment.home / "store.sqlite").unlink()
    commands = [deployment.get_build_arguments(), ("serve",), ("keys", "create", "--role", "admin")]
    for arguments in commands:
        assert "medroute store restore" in run_cli(*arguments, "--home", deployment.home).stderr
    assert run_cli("store", "restore", backup, "--home", deployment.home).returncode == 0
    assert read_state(deployment.home) == initial_state


def test_a_backup_has_mode_0600_and_contains_no_patient_text(backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert PATIENT_TEXT_SENTINEL not in backup.read_text()


def test_restore_reverts_availability_but_not_erasures_or_key_revocations(deployment, backup):
    mark_unavailable(deployment.home, "d02")
    medroute.erase("private", home=deployment.home)
    medroute.revoke_key(medroute.list_keys(home=deployment.home)[0].id, home=deployment.home)
    newest_version = deployment.build_index().version
    result = run_cli("store", "restore", backup, "--home", deployment.home)
    assert (result.returncode, result.stdout) == (1, "doctor d02: away from True to False\n")
    assert set(read_state(deployment.home)[AVAILABILITIES]) == {"d01", "d02"}
    medroute.restore_store(backup, confirm=True, home=deployment.home)
    state = read_state(deployment.home)
    assert set(state[AVAILABILITIES]) == {"d01"}
    assert "private" in state[ERASURES]
    assert medroute.list_keys(home=deployment.home)[0].revoked_at
    assert state.publications.active == newest_version


def test_restoring_an_old_backup_recovers_later_snapshots_and_erasures(deployment, backup):
    newest_version = [deployment.build_index().version for _ in range(3)][-1]
    medroute.erase("private", home=deployment.home)
    (deployment.home / "store.sqlite").unlink()
    medroute.restore_store(backup, home=deployment.home)
    assert medroute.Engine(deployment.home).snapshot.version == newest_version
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)


def test_the_state_round_trips_through_redis(deployment, backup, redis_server, tmp_path):
    initial_state = read_state(deployment.home)
    environment = {"MEDROUTE_REDIS_URL": redis_server.url}
    (deployment.home / "store.sqlite").unlink()
    for arguments in (("restore", backup), ("backup", tmp_path / "redis-backup.json")):
        result = run_cli("store", *arguments, "--home", deployment.home, env=environment)
        assert result.returncode == 0
    assert not (deployment.home / "store.sqlite").exists()
    medroute.restore_store(tmp_path / "redis-backup.json", home=deployment.home)
    assert read_state(deployment.home) == initial_state


def test_an_invalid_backup_or_a_mismatched_store_changes_no_file(deployment, backup, tmp_path):
    other_home, unrelated_file = tmp_path / "other", tmp_path / "notes.txt"
    medroute.create_key("admin", home=other_home)
    other_backup = tmp_path / "other.json"
    medroute.backup_store(other_backup, home=other_home)
    unrelated_file.write_text("Not a backup")
    corrupt_backup = shutil.copy(backup, tmp_path / "modified.json")
    flip_byte(corrupt_backup, 20)
    watched_paths = (backup, unrelated_file, deployment.home / "store.sqlite")
    initial_contents = [path.read_bytes() for path in watched_paths]
    for operation, path, home, message in [
        (medroute.restore_store, backup, other_home, "another forum's"),
        (medroute.restore_store, other_backup, deployment.home, "not a backup of the store"),
        (medroute.restore_store, corrupt_backup, deployment.home, "corrupt"),
        (medroute.restore_store, unrelated_file, deployment.home, "not a backup"),
        (medroute.backup_store, unrelated_file, deployment.home, "not a backup"),
        (medroute.backup_store, backup, other_home, "backup of another store"),
        (medroute.backup_store, backup, tmp_path / "empty", "nothing to back up"),
    ]:
        with pytest.raises(StoreError, match=message):
            operation(path, home=home)
    assert [path.read_bytes() for path in watched_paths] == initial_contents


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_backup_reencoded_with_a_bom_and_crlf_still_restores(
    deployment, backup, tmp_path, encoding
):
    backup.write_text(backup.read_text(encoding="utf-8") + "\r\n", encoding=encoding)
    medroute.restore_store(backup, home=tmp_path / "restored")
    assert read_state(tmp_path / "restored") == read_state(deployment.home)


def test_on_a_new_machine_nothing_is_published_until_the_gap_is_confirmed(deployment, backup):
    shutil.rmtree(deployment.home)
    assert "store confirm" in run_cli("store", "restore", backup, "--home", deployment.home).stdout
    with pytest.raises(BuildRefusedError, match="medroute store confirm"):
        deployment.build_index(force=True)
    medroute.erase("private", home=deployment.home)
    medroute.confirm_restore(home=deployment.home)
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)


def test_the_nightly_job_backs_up_after_a_refused_build_and_rotates(deployment, tmp_path):
    deployment.build_index()
    identity = Workspace.from_directory(deployment.home).state_cache.state.identity
    (directory := tmp_path / "backups").mkdir()
    old_paths = [directory / f"store-{identity}-2020010{day}T000000Z.json" for day in (1, 2)]
    for path in (*old_paths, directory / "notes.json"):
        path.touch()
    del deployment.consultations[10:]
    options = "--backups", directory, "--keep-backups", 2, "--home", deployment.home
    result = run_cli("nightly", deployment.write_export(), *options)
    assert result.returncode == 1
    assert "would fall" in result.stderr
    notes_path, older_path, new_path = sorted(directory.iterdir())
    assert (notes_path.name, older_path) == ("notes.json", old_paths[1])
    assert medroute.restore_store(new_path, home=tmp_path / "restored")
