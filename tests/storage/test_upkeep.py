"""Space returns after a delete, and an unsafe SQLite never checkpoints by itself."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import func, select

from optsweep_core.settings import Settings
from optsweep_core.storage import control, upkeep
from optsweep_core.storage.columns import among
from optsweep_core.storage.database import Database
from optsweep_core.storage.sqlite_file import has_checkpoint_race
from optsweep_migrations import schema
from optsweep_worker.recovery.cleaner import IDLE_SECONDS, Cleaner
from optsweep_worker.recovery.janitor import Janitor
from tests.support.stored import accept

MANY = {"min": 1, "max": 20_000}


def opened(folder):
    schema.upgrade(db := Database(Settings(data_dir=folder, database_url=None)))
    return closing(db)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_deleted_sweep_gives_its_space_back(tmp_path, is_old):
    file = tmp_path / "optsweep.db"
    if is_old:
        with closing(sqlite3.connect(file)) as raw:
            raw.execute("PRAGMA journal_mode=WAL")
    with opened(tmp_path) as db:
        sweep, cleaner = accept(db, seed=MANY), Cleaner(db)
        upkeep.allow_shrinking(db)
        upkeep.checkpoint(db)
        size = file.stat().st_size
        control.delete(db, sweep)
        while cleaner.tick() < IDLE_SECONDS:
            pass
        assert file.stat().st_size < size / 10


def test_the_versions_with_the_checkpoint_race_are_known():
    racy = [(3, 40, 1), (3, 44, 5), (3, 46, 1), (3, 50, 6), (3, 51, 2)]
    mended = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    assert list(filter(has_checkpoint_race, racy + mended)) == racy


def test_with_that_race_only_the_janitor_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 46, 1))
    with opened(tmp_path) as db:
        accept(db, seed=MANY | {"max": 40_000})
        assert db.file.path.stat().st_size <= 2**13
        Janitor(db, Settings()).tick()
        assert db.file.path.stat().st_size > 2**22


@pytest.mark.parametrize("name", ["a%20b", "why?"])
def test_the_data_folder_is_the_one_that_was_named(tmp_path, name):
    with opened(tmp_path / name):
        assert list(tmp_path.rglob("*.db")) == [tmp_path / name / "optsweep.db"]


def test_a_filter_may_match_more_variants_than_a_statement_takes_parameters(db):
    accept(db, optimizer=["sgd", "adam"])
    labels = ["adam", *(f"momentum(momentum={k}')" for k in range(300_000))]
    with db.connect() as connection:
        assert connection.scalar(select(func.count()).where(among("optimizer", labels))) == 1
