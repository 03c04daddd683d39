import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import format_calendar_date, parse_date_interval
from mcmcmc.formats.dates.table import read_date_table
from mcmcmc.formats.dates.tip_dates import extract_name_dates

TAXA = ("A_1", "B", "C")
# Noon of the 120th of 365 days, of the 34th, and of the 366th of 366.
DECIMAL_YEARS = {"A_1": 2009 + 119.5 / 365, "B": 2009 + 33.5 / 365, "C": 2008 + 365.5 / 366}


def read_table(tmp_path, text, date_format=None, encoding="utf-8"):
    path = tmp_path / "dates.csv"
    path.write_bytes(text.encode(encoding))
    return read_date_table(path, TAXA, date_format)


def read_column(tmp_path, *cells, heading="date", **options):
    rows = [f"{name}\t{cell}" for name, cell in zip(TAXA, cells, strict=True)]
    return read_table(tmp_path, "\n".join([f"name\t{heading}", *rows]), **options)


@pytest.mark.parametrize(
    "text",
    [
        *("2009-04-30", "2009/4/30", "2009.04.30", "2009_04_30", "20090430", "30/04/2009", "4/30/2009", "30.4.2009"),
        *("30-Apr-2009", "30APR2009", "April 30th, 2009", "Thursday, 30 April 2009", "2009-Apr-30"),
        *("2009-04-30 00:00:00", "2009-04-30T13:05:00Z", "4/30/2009 12:00 AM"),
    ],
)
def test_date_formats_give_same_decimal_year(text):
    assert parse_date_interval(text) == pytest.approx((DECIMAL_YEARS["A_1"],) * 2, abs=1e-6)


@pytest.mark.parametrize("text", ["2009-02", "2009-02-XX", "2009/02/00", "02/2009", "Feb-2009", "XX/02/2009"])
def test_month_gives_interval(text):
    assert parse_date_interval(text) == pytest.approx((2009 + 31 / 365, 2009 + 59 / 365), abs=1e-6)


@settings(derandomize=True, max_examples=200, database=None)
@given(st.dates(datetime.date(1000, 1, 1), datetime.date(2200, 1, 1)))
def test_decimal_year_round_trip(day):
    assert format_calendar_date(parse_date_interval(day.isoformat())[0]) == day.isoformat()


@pytest.mark.parametrize(
    "text",
    [
        "name,date\nA_1,2009-04-30\nB,2009-02-03\nC,2008-12-31",
        "A_1 2009-04-30\nB    2009-02-03\nC 2008-12-31\n",
        '\ufeffsep=;\r\nDates;\r\n;\r\n"Name";"Date"\r\nA 1;30.04.2009\r\n;\r\nb;03.02.2009\r\nC;31.12.2008\r\n',
        "date\tname\r4/30/2009\tA_1\r2/3/2009\tB\r12/31/2008\tC\r",
        ",strain,age,date_submitted,Collection Date\n0,Z,4,2020,x\n1,A_1,31,2020,2009-04-30\n"
        "2,B,7,2020,2009-02-03\n3,C,9,2020,2008-12-31",
        "id,Day,Month,Year\nA_1,30,4,2009\nB,3,Feb,2009\nC,31,12,2008",
    ],
)
def test_table_layouts_and_encodings_give_same_dates(tmp_path, text):
    for encoding in ("utf-8", "utf-16"):
        dates = read_table(tmp_path, text if encoding == "utf-8" else text.lstrip("\ufeff"), encoding=encoding)
        assert dates.values == pytest.approx(DECIMAL_YEARS, abs=1e-6)
        assert not dates.are_ages and dates.unit is None


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (("2,009.25", "2.008,125", "2 007"), {}, (2009.25, 2008.125, 2007)),
        (("2009,25", "2008,125", "2007"), {}, (2009.25, 2008.125, 2007)),
        (("2009", "2008", "2007"), {}, ("uniform(2009.0,2010.0)", "uniform(2008.0,2009.0)", "uniform(2007.0,2008.0)")),
        (("2009", "2008", "2007"), {"date_format": "decimal"}, (2009, 2008, 2007)),
        (("2009-XX", "2008.5", "[2001.5:2003.5]"), {}, ("uniform(2009.0,2010.0)", 2008.5, "uniform(2001.5,2003.5)")),
        (("1991-1997", "1991..1997", "1991 to 1997"), {}, ("uniform(1991.0,1998.0)",) * 3),
        (("1/7/2009", "2/7/2009", "3/7/2009"), {"date_format": "month-first"}, (2009.017808, 2009.10274, 2009.179452)),
        (("0", "14", "28"), {"heading": "days post infection"}, (0, 14, 28)),
    ],
)
def test_column_is_parsed_under_one_convention(tmp_path, cells, options, expected):
    assert tuple(read_column(tmp_path, *cells, **options).values.values()) == expected


def test_ages_are_read_with_ranges_and_unit(tmp_path):
    expected = {"A_1": 0, "B": "uniform(66.0,72.1)", "C": 1500}
    for dates in (
        read_column(tmp_path, "0", "72.1-66", "1,500", heading="Age (Ma)"),
        read_column(tmp_path, "0", "66..72.1 Ma", "1 500 Ma"),
        read_table(tmp_path, "taxon,max_ma,min_ma\nA_1,0,0\nB,72.1,66\nC,1500,"),
    ):
        assert (dates.values, dates.are_ages, dates.unit) == (expected, True, "Ma")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/02/2009", "03/04/2009", "05/05/2009"), "line 2: the date of 'A_1': '01/02/2009' is ambiguous"),
        (("13/02/2009", "02/13/2009", "05/05/2009"), "line 3: .*'B'.*month first, and others the day"),
        (("2009-04-30", "4/30/09", "2009-04"), "'B': '4/30/09' is ambiguous"),
        (("2009-04-30", "Apr-09", "2009-04"), "'Apr-09' is ambiguous"),
        (("2009-04-30", "2009-02-30", "2009"), "'2009-02-30' is not a date"),
        (("2009-04-30", "39933", "2009"), "'39933' is not a year"),
        (("2009-04-30", "spring", "2009"), "cannot read 'spring'"),
        (("?", "NA", ""), "every date is missing"),
        (("39933", "39847", "39813"), "spreadsheet's day numbers"),
        (("98", "99", "01"), "two centuries"),
        (("0", "12000", "3400"), "could be ages"),
        (("0 BP", "12,500 BP", "3 BP"), "'12,500' is ambiguous"),
        (("0 Ma", "12 ka", "3 Ma"), "one unit"),
    ],
)
def test_ambiguous_or_invalid_date_is_rejected(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read_column(tmp_path, *cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A_1,2009\nB,2008\nC,2007\nB,2001", "line 4: the date of 'B'.*differs"),
        ("A_1,5\nB,8\nC,66", "could be ages"),
        ("A_1,2009,25\nB,2008,5\nC,2007,5", "could be in 2 columns"),
        ("name,date\nA_1,2009,25\nB,2008,5\nC,2007,5", "line 2: this row has more cells"),
        ("name,onset date,report date\nA_1,2009,2010\nB,2008,2010\nC,2007,2010", "'onset date' and 'report date'"),
        ("", "no row names a taxon"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, text)


def test_date_pattern_extracts_dates_from_names():
    dates = extract_name_dates(["BEs92", "s1s102", "s56"], r"s(\d+)$", "decimal")
    assert list(dates.values.values()) == [92, 102, 56]
    names = ["a|30-04-2009", "b|03-02-2009"]
    for pattern in (r"[-\d]+$", r"(\d+)-(\d+)-(\d+)"):
        assert list(extract_name_dates(names, pattern).values.values()) == pytest.approx(
            [DECIMAL_YEARS["A_1"], DECIMAL_YEARS["B"]]
        )
    for pattern, message in (("z(.*)", "no date in 'a"), (r"\d+", "Anchor it"), ("(", "not a regular expression")):
        with pytest.raises(InputError, match=message):
            extract_name_dates(names, pattern)
