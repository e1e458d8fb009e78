"""Running ``cache`` again mends what is damaged, undoes nothing unasked, and loses nothing."""

import random
import shutil

import pytest

import kneekit
from kneekit.cache import entry
from kneekit.errors import CacheError, DataError, KneekitError
from kneekit.notices import Code, Status
from kneekit.vocabulary import Side
from tests.support import MICRO, codes, contents, flags, flip_bit, write_rows

SAGITTAL, CORONAL = "1.2.3.1#1", "1.2.3.2#1"


def damage_pixels(site, uid):
    path = entry.entry_path(site.out, uid)
    flip_bit(path, path.stat().st_size - 9)
    return path


def correct(site, side="R", slot=""):
    """A table for the first study: its side, and the slot of its coronal stack."""
    scanned = {"StudyInstanceUID": "1.1", "scanned_side": "L", "scanned_slot": "as scanned"}
    rows = [
        {**scanned, "stack_id": SAGITTAL, "side": side, "slot": "as scanned"},
        {**scanned, "stack_id": CORONAL, "side": "L", "slot": slot},
    ]
    return write_rows(site.data.with_name("series.csv"), rows)


def side_and_slots(site):
    facts = site.open().facts("1.1")
    return facts.side, len(facts.slots)


@pytest.mark.parametrize("read", [lambda c: c["1.2"], lambda c: c.hold(c, 0.9), lambda c: c.check(c)])
def test_damaged_pixels_are_refused_until_they_are_rebuilt(site, read):
    site.build()
    whole, path = contents(site.out), damage_pixels(site, "1.2")
    with pytest.raises(CacheError, match=f"{path.name}.*`kneekit cache` again"):
        read(site.open())
    assert site.run().outcomes == {"rebuilt": 1, "reused": 2} and contents(site.out) == whole


def test_pixels_are_checked_once(site, monkeypatch):
    site.build()
    cache, checked = site.open(), []
    monkeypatch.setattr(entry.StudyFile, "check", lambda self, study: checked.append(study.uid))
    cache.check(cache)
    assert len([*cache.values(), *cache.values()]) == 6 and checked == list(site.UIDS)


def test_a_damaged_study_without_a_source_is_set_aside(site):
    site.build()
    damage_pixels(site, "1.2")
    shutil.rmtree(site.data / "Roe_Jane_1.2")
    assert Code.SET_ASIDE in codes(site.run().tally.notices)
    assert [study.uid for study in site.open().values()] == ["1.1", "1.3"]


@pytest.mark.parametrize("recipe_file", ["sound", "missing", "damaged"])
def test_a_forgotten_recipe_is_the_caches_own(site, recipe_file):
    site.build()
    if recipe_file == "missing":
        (site.out / "cache.json").unlink()
    elif recipe_file == "damaged":
        (site.out / "cache.json").write_text("{")
    assert site.run().outcomes == {"reused": 3}
    assert (site.open().recipe == kneekit.load_recipe("tiny", MICRO)) == (recipe_file == "sound")
    site.run("image.size=40")
    assert site.open().settings == kneekit.load_recipe("tiny", [*MICRO, "image.size=40"]).image
    site.run(recipe="tiny")
    assert site.open().recipe == kneekit.load_recipe("tiny")


def test_a_forgotten_split_is_the_caches_own_and_an_absent_series_degrades(own_corpus, cli, tmp_path):
    shutil.rmtree(next(own_corpus.glob("test_series/*/*")))
    command = ("cache", own_corpus, "--out", tmp_path / "cache", "--workers", 1)
    cli(*command, "--split", "test", *flags(MICRO))
    said = cli(*command).stderr
    assert "5 reused" in said and "1 degraded" in said and "has no files for 1 of" in said


def test_other_settings_reach_the_cached_studies_that_only_leaves_out(site):
    site.build(only=["1.1", "1.2"])
    assert site.run("image.size=40", only=["1.1"]).outcomes == {"rebuilt": 2}
    assert (len(site.open()), site.open().settings.size) == (2, 40)


@pytest.mark.parametrize("old_format", [False, True])
def test_corrections_hold_until_a_table_undoes_them(site, as_format_1, old_format):
    site.build(corrections=correct(site))
    if old_format:
        as_format_1(site)
    assert site.run().outcomes == {"rebuilt" if old_format else "reused": 3}
    assert side_and_slots(site) == (Side.RIGHT, 1)
    damage_pixels(site, "1.1")
    site.run("image.size=40")
    assert side_and_slots(site) == (Side.RIGHT, 1)
    site.run(corrections=correct(site, "L", "as scanned"))
    assert side_and_slots(site) == (Side.LEFT, 2)


HARMS = {
    "last slice gone": lambda files: files[-1].unlink(),
    "series gone": lambda files: [path.unlink() for path in files[12:]],
    "file cut short": lambda files: files[4].write_bytes(files[4].read_bytes()[:-9]),
    "pixels not yet written": lambda files: [p.write_bytes(p.read_bytes()[:-512] + bytes(512)) for p in files[:12]],
    "middle not yet written": lambda files: [p.write_bytes(p.read_bytes()[:-512] + bytes(512)) for p in files[5:7]],
    "one slice left": lambda files: [path.unlink() for path in files[1:]],
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("old_format", [False, True])
def test_a_worse_source_replaces_nothing(site, as_format_1, harm, old_format):
    table = correct(site, slot="as scanned")
    site.build(corrections=table)
    before = site.open().entries["1.1"].pixel_digest
    if old_format:
        as_format_1(site)
    HARMS[harm](site.files["1.1"])
    for options in ({"corrections": table}, {}):
        result = site.run(**options)
        assert (result.outcomes["kept"], result.tally.status["1.1"]) == (1, Status.OK)
        assert Code.EARLIER_KEPT in codes(result.tally.notices)
        assert site.open().entries["1.1"].pixel_digest == before


def test_the_smaller_study_is_accepted_once_its_file_is_deleted_and_grows_again(site):
    site.build()
    HARMS["series gone"](site.files["1.1"])
    entry.entry_path(site.out, "1.1").unlink()
    assert site.run().outcomes == {"built": 1, "reused": 2} and side_and_slots(site) == (Side.LEFT, 1)
    site.write("1.1", "MRN-1")
    assert site.run().outcomes == {"rebuilt": 1, "reused": 2} and side_and_slots(site) == (Side.LEFT, 2)


def test_a_correction_applies_to_a_worse_source_and_can_be_undone(site):
    site.build()
    HARMS["last slice gone"](site.files["1.1"])
    site.run(corrections=correct(site, slot="as scanned"))
    assert side_and_slots(site) == (Side.RIGHT, 2)
    site.run(corrections=correct(site, "L", "as scanned"))
    assert [origin.n_slices for origin in site.open().facts("1.1").slots.values()] == [12, 12]


def test_a_run_that_fails_touches_nothing(site):
    site.build()
    before = contents(site.out)
    for options in ({"only": []}, {"only": ["9"]}, {"recipe": "nope"}, {"corrections": site.data / "nope.csv"}):
        with pytest.raises(KneekitError):
            site.run("image.size=40", **options)
    for files in site.files.values():
        HARMS["one slice left"](files)
    with pytest.raises(DataError, match="all 3 studies failed"):
        site.run("image.size=40")
    assert contents(site.out) == before


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_runs_loses_a_good_study(site, seed):
    """A study is whole in the cache whenever that has the size at which its source was last seen whole."""

    def whole_studies():
        cache = site.open()
        return {uid for uid in cache if cache.entries[uid].pixel_digest == cache.entries["1.1"].pixel_digest}

    site.build()  # the studies have the same pixels, and the first is never harmed
    draw, size = random.Random(seed), 32
    originals = {path: path.read_bytes() for files in site.files.values() for path in files}
    harms = [*HARMS.values(), lambda files: [path.unlink() for path in files], None, None]
    sound, last_whole_at = set(site.UIDS), dict.fromkeys(site.UIDS, size)
    for _ in range(12):
        uid, harm, asked = draw.choice(site.UIDS[1:]), draw.choice(harms), draw.choice([None, 32, 40, 48])
        for path in site.files[uid]:
            path.write_bytes(originals[path])
        sound.add(uid)
        if harm:
            harm(site.files[uid])
            sound.remove(uid)
        size = asked or size
        site.run(*([f"image.size={asked}"] if asked else []))
        last_whole_at |= dict.fromkeys(sound, size)
        assert site.open().settings.size == size
        assert whole_studies() >= {uid for uid, at in last_whole_at.items() if at == size}
    for uid, at in last_whole_at.items():
        site.run(f"image.size={at}")
        assert uid in whole_studies()
