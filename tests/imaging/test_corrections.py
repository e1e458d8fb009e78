"""No edit to the series table is passed over, whether or not the table has checksums."""

import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.imaging.scanned_values import cell_checksum
from kneekit.vocabulary import Plane, Side, Weighting
from tests.series import write_series


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A right knee with two alike sagittal stacks, of which one gets the slot."""
    folder = tmp_path_factory.mktemp("knee")
    write_series(folder / "dicom", centre_mm=(-90, 0, 0), shape=(40, 40))
    write_series(folder / "dicom", centre_mm=(-90, 0, 0), number=2, offsets_mm=range(0, 48, 8))
    kneekit.scan(folder / "dicom", folder / "series.csv", workers=1)
    return folder / "dicom"


@pytest.fixture
def table(data):
    frame = pd.read_csv(data.with_name("series.csv"))
    assert frame.side.tolist() == ["R", "R"] and frame.slot.notna().tolist() == [True, False]
    return frame


@pytest.fixture
def old_table(table):
    return table.drop(columns="scanned_checksum")


def sides_and_slots(data, corrections):
    return [(stack.side, stack.slot) for stack in kneekit.scan(data, corrections=corrections, workers=1).stacks]


def edited(frame, row, **cells):
    frame = frame.astype(object)
    frame.loc[row, list(cells)] = list(cells.values())
    return frame


def test_saving_the_table_again_is_no_edit(data, table, old_table):
    for frame in (table, old_table, table.assign(fat_suppressed="TRUE", side="right", plane="sagittal")):
        assert kneekit.scan(data, corrections=frame, workers=1) == kneekit.scan(data, workers=1)


def test_replacing_across_a_row_is_applied(data, table):
    assert sides_and_slots(data, table.replace("R", "L")) == [("L", "SAG_FLUID_FS"), ("L", "")]
    assert sides_and_slots(data, table.replace("SAG_FLUID_FS", "SAG_T1"))[0] == ("R", "SAG_T1")


def test_without_checksums_a_side_is_applied_and_replacing_across_a_row_is_refused(data, old_table):
    assert sides_and_slots(data, old_table.assign(side="L"))[0] == ("L", "SAG_FLUID_FS")
    with pytest.raises(TableError, match="line 1: 'side' and 'scanned_side' both differ from the headers"):
        sides_and_slots(data, old_table.replace("R", "L"))


@pytest.mark.parametrize(("column", "value"), [("plane", "Axial"), ("weighting", "T1"), ("fat_suppressed", 0)])
def test_what_the_headers_say_is_corrected_only_through_the_slot(data, table, old_table, column, value):
    for frame in (table, old_table):
        with pytest.raises(TableError, match=f"line 1: '{column}' is not what the scan found"):
            sides_and_slots(data, edited(frame, 0, **{column: value}))
        assert sides_and_slots(data, edited(frame, 0, slot="SAG_T1", **{column: value}))[0] == ("R", "SAG_T1")


def test_a_contrast_that_an_older_release_may_have_misread_is_only_named(data, old_table):
    notices = kneekit.scan(data, corrections=edited(old_table, 1, fat_suppressed=0), workers=1).tally.notices
    assert [notice.where for notice in notices if notice.code == "unused-correction"] == [old_table.stack_id[1]]


def test_a_blanked_side_is_refused(data, table, old_table):
    for frame in (table, old_table):
        with pytest.raises(TableError, match="line 2: 'side' has been blanked"):
            sides_and_slots(data, edited(frame, 1, side=None))


def test_no_two_values_of_a_column_share_a_checksum():
    values = {*Plane, *Side, *Weighting, 0, 1, *kneekit.load_recipe().image.slot_names}
    assert len(set(map(cell_checksum, values))) == len(values)


def test_a_dataframe_lists_the_studies(data, table):
    assert len(kneekit.scan(data, only=table, workers=1).stacks) == 2
