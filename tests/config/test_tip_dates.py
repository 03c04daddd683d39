"""Tip dates that `load_analysis` reads from tables, taxon names, NEXUS commands, workbooks and TOML."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pytest

from mcmcmc.config.differences import list_setting_changes
from mcmcmc.config.loading import load_analysis
from mcmcmc.config.settings_file import format_settings_toml
from mcmcmc.errors import InputError

TAXA = ("a", "b", "c", "d", "e", "f")
AGES = (0, 0, 250, 700, 950, 1400)
DAYS = ("2015-03-20", "2014-07-19", "2013-01-30", "2016-11-25", "2012-06-14", "2015-04-21")
# Noon of each day of the year.
YEARS = pytest.approx(
    [
        *(2015 + 78.5 / 365, 2014 + 199.5 / 365, 2013 + 29.5 / 365),
        *(2016 + 329.5 / 366, 2012 + 165.5 / 366, 2015 + 110.5 / 365),
    ],
    abs=1e-6,
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, text):
    with open(name, "w") as file:
        file.write(text)
    return name


def make_sequences(count):
    """Return sequences with one private substitution each, which have no temporal signal."""
    return [("A" * index + "C").ljust(count, "A") + "ACGT" * 30 for index in range(count)]


def write_fasta(taxa=TAXA, sequences=None):
    rows = zip(taxa, sequences or make_sequences(len(taxa)), strict=True)
    return write_file("data.fasta", "".join(f">{taxon}\n{sequence}\n" for taxon, sequence in rows))


def write_nexus(block):
    rows = "\n".join(map(" ".join, zip(TAXA, make_sequences(6), strict=True)))
    data = f"begin data; dimensions ntax=6 nchar=126; format datatype=dna; matrix\n{rows}\n; end;"
    return write_file("data.nex", f"#NEXUS\n{data}\nbegin {block}\nend;\n")


def load_table(header, *columns, taxa=TAXA, names=TAXA, **options):
    rows = [",".join(map(str, row)) for row in zip(names, *columns, strict=True)]
    return load_analysis(write_fasta(taxa), dates=write_file("dates.csv", "\n".join([header, *rows])), **options)


def get_dates(loaded):
    return list(loaded.settings.time.dates.values())


def get_ages(loaded):
    return list(loaded.settings.time.ages.values())


def find_notice(loaded, text):
    (notice,) = [notice for notice in loaded.notices if text in notice]
    return notice


def assert_config_round_trip(loaded):
    reloaded = load_analysis("data.fasta", write_file("analysis.toml", format_settings_toml(loaded.settings)))
    assert list_setting_changes(loaded.settings, reloaded.settings) == []
    assert reloaded.alignment.taxa == loaded.alignment.taxa
    assert np.array_equal(reloaded.alignment.codes, loaded.alignment.codes)
    assert reloaded.analysis.time.tip_ages == loaded.analysis.time.tip_ages


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        *[(text, "years") for text in ("years before present", "years old", "calBP", "date (cal BP)", "YearsAgo")],
        *[(text, "years") for text in ("14C age (yr)", "yearsbeforepresent", "date_ybp", "yrs B.P.", "years BC")],
        *[("million years", "Ma"), ("time (Mya)", "Ma"), ("ka BP", "ka"), ("days before last sample", "days")],
        *[(text, None) for text in ("age", "fossil date", "radiocarbon date", "tip height", "generations ago")],
    ],
)
def test_age_headings_give_ages(heading, unit):
    loaded = load_table(f"name,{heading}", AGES)
    assert (get_ages(loaded), loaded.settings.time.unit) == (list(AGES), unit)


@pytest.mark.parametrize(
    "heading", ["days since infection", "weeks after first sample", "year CE", "dpi", "generation"]
)
def test_elapsed_time_headings_give_dates(heading):
    assert get_dates(load_table(f"name,{heading}", AGES)) == list(AGES)


@pytest.mark.parametrize("heading", ["date", "year", "day", "time", "years since collection", "value"])
@pytest.mark.parametrize("values", [AGES, (1210, 1340, 1500, 1620, 1800, 1975), (3, 5, 8, 13, 21, 34)])
def test_generic_date_heading_does_not_determine_direction(heading, values):
    with pytest.raises(InputError, match=r"--date-format age .* --date-format decimal"):
        load_table(f"name,{heading}", values)
    assert get_ages(load_table(f"name,{heading}", values, date_format="age")) == list(values)
    assert get_dates(load_table(f"name,{heading}", values, date_format="decimal")) == list(values)


def test_calendar_years_under_an_age_heading_are_refused():
    with pytest.raises(InputError, match="like calendar years"):
        load_table("name,age", range(2001, 2007))
    assert get_ages(load_table("name,age BP", range(2001, 2007))) == list(range(2001, 2007))
    assert get_dates(load_table("name,age", DAYS)) == YEARS


def test_numbers_in_taxon_names_need_a_direction():
    path = write_fasta([f"{taxon}_{age}" for taxon, age in zip(TAXA, AGES, strict=True)])
    with pytest.raises(InputError, match="could be ages or dates"):
        load_analysis(path, date_pattern=r"_(\d+)$")


@pytest.mark.parametrize("are_ages", [False, True])
def test_temporal_signal_determines_direction(are_ages):
    # A star tree, in which a tip sampled at time t has 2t private substitutions.
    times, width = range(1, 31), 60
    sequences = [("A" * width * (time - 1) + "C" * 2 * time).ljust(width * 30, "A") for time in times]
    numbers = [31 - time if are_ages else time for time in times]
    loaded = load_analysis(
        write_fasta([f"t{number}" for number in numbers], sequences), date_pattern=r"\d+", data_type="dna"
    )
    assert (get_ages if are_ages else get_dates)(loaded) == numbers


def test_nexus_commands_need_a_direction():
    dates = "tipcalibration x = 3:a 'b', y = 11:c d e f;"
    path = write_nexus(f"calibration; options scale=months; {dates}")
    with pytest.raises(InputError, match="could be ages or dates"):
        load_analysis(path, tree_prior="constant")
    assert "not used" in find_notice(load_analysis(path), "the dates in this file")
    assert "others are given" in find_notice(load_analysis(path, time={"ages": {"a": 2}}), "the dates in this file")
    for direction, get_values in (("forwards", get_dates), ("backwards", get_ages)):
        loaded = load_analysis(
            write_nexus(f"calibration; options scale=months direction={direction}; {dates}"), clock="strict"
        )
        assert (get_values(loaded), loaded.settings.time.unit) == ([3, 3, 11, 11, 11, 11], "months")


def test_nexus_calibrations_of_some_taxa():
    path = write_nexus("assumptions; " + ", ".join(f"calibrate {taxon} = uniform(1991,1997)" for taxon in TAXA[:5]))
    with pytest.raises(InputError, match="no date for 'f'"):
        load_analysis(path, clock="strict")
    assert get_dates(load_analysis(path, clock="strict", undated="sample")) == ["uniform(1991,1997)"] * 6


def test_every_source_reports_the_oldest_and_youngest_tip():
    assert "'e' (date 2012-06-14) and the youngest is 'd' (date 2016-11-25)" in find_notice(
        load_table("name,date", DAYS), "oldest tip"
    )
    config = write_file("time.toml", "[time.ages]\nc = 40\n")
    block = "mrbayes; prset brlenspr=clock:uniform nodeagepr=calibrated; calibrate c=fixed(40); mcmc;"
    for loaded in (load_analysis(write_fasta(), config), load_analysis(write_nexus(block))):
        assert "'c' (age 40) and the youngest is 'a' (age 0)" in find_notice(loaded, "oldest tip")


def test_later_sources_take_precedence():
    config = "[time]\ntree_prior = 'fbd'\nclock = 'igr'\nages = {b = 4}\npriors = {clock_variance = 1, turnover = 0.5}"
    loaded = load_analysis(
        write_fasta(), write_file("time.toml", config), time={"priors": {"sampling": 0.1}}, clock="strict"
    )
    time = loaded.settings.time
    assert (time.clock, time.priors, time.ages) == ("strict", {"turnover": 0.5, "sampling": 0.1}, {"b": 4})
    assert find_notice(loaded, "clock_variance is not used")
    assert load_analysis(write_fasta()).settings.time is None


@pytest.mark.parametrize("header", ["taxon\tage", "taxon,age", "taxon age", "taxon years before present", "age"])
@pytest.mark.parametrize("separators", ["      ", "\t\t\t\t\t\t", "\t \t \t\t", ",,,,,,"])
def test_mixed_separators(header, separators):
    ages = [1210, 1340, 1500, 1620, 1800, 1975]
    rows = [f"{taxon}{separator}{age}" for taxon, separator, age in zip(TAXA, separators, ages, strict=True)]
    assert get_ages(load_analysis(write_fasta(), dates=write_file("ages.txt", "\n".join([header, *rows])))) == ages


@pytest.mark.parametrize(
    "header",
    ["patient age,collectiondate", "age,when", "Host_Age,visit", "days ill,swab", "year,date", "length (bp),collected"],
)
def test_calendar_date_column_takes_precedence_over_numeric_columns(header):
    assert get_dates(load_table(f"name,{header}", range(20, 26), DAYS)) == YEARS


def test_columns_of_text_are_not_candidates():
    loaded = load_table("name,old label,age,time period", ["x"] * 6, AGES, ["Holocene"] * 6)
    assert get_ages(loaded) == list(AGES)


def test_choice_among_several_date_columns():
    other_days = ["2020-01-15"] * 6
    for header in ("onset date,date", "date_submitted,isolated", "Release_Date,Collection_Date"):
        assert get_dates(load_table(f"name,{header}", other_days, DAYS)) == YEARS
    with pytest.raises(InputError, match=r"'onset date' and 'swab date'.*--date-column"):
        load_table("name,onset date,swab date", other_days, DAYS)
    for name in ("swab date", "Swab_Date", "3"):
        assert get_dates(load_table("name,date,swab date", other_days, DAYS, date_column=name)) == YEARS
    with pytest.raises(InputError, match="Did you mean 'swab date'"):
        load_table("name,onset,swab date", other_days, DAYS, date_column="swab dat")
    ranges = load_table("name,x,y", range(1, 7), [9] * 6, date_column="x,y", date_format="age")
    assert get_ages(ranges) == [f"uniform({age},9)" for age in range(1, 7)]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("patient age", [AGES]),
        ("patient id,age", [TAXA[::-1], AGES]),
        ("age (BP),collection date", [AGES, DAYS]),
        ("country,release date", [["Peru"] * 6, DAYS]),
    ],
)
def test_columns_that_may_not_be_the_sampling_time_are_refused(header, columns):
    with pytest.raises(InputError, match="--date-column"):
        load_table(f"name,{header}", *columns)


@pytest.mark.parametrize(
    "text",
    [
        *("1015-04-21", "1915-04-21", "1905-07-07", "20153", "1015", "0", "9999", "-999"),
        *("1970-01-01", "1900-01-01", "2101-12-15", "9999-12-31", "2150..2160"),
    ],
)
def test_implausible_dates_are_refused_by_taxon(text):
    values = [*DAYS[:5], text] if text != "20153" else [2012.1, 2013.2, 2014.3, 2015.4, 2016.5, 20153]
    with pytest.raises(InputError, match=r"'f' has .*--accept date-outliers"):
        load_table("name,date", values)
    assert_config_round_trip(load_table("name,date", values, accept="date-outliers"))


def test_outliers_in_toml_and_among_ages():
    dates = dict(zip(TAXA, [2020.1, 2020.3, 2020.5, 2020.6, 2020.9, 2002.4], strict=True))
    with pytest.raises(InputError, match="'f' has 2002"):
        load_analysis(write_fasta(), time={"dates": dates})
    assert load_analysis(write_fasta(), time={"dates": dates}, delete=["f"]).analysis.alignment.taxa == TAXA[:5]
    with pytest.raises(InputError, match="'f' has 2021"):
        load_table("name,date", [2012.1, 2012.2, 2012.3, 2012.4, 2012.5, 2021.3])
    for age in (9999, 66_000_000):
        with pytest.raises(InputError, match="'f' has"):
            load_table("name,age (Ma)", [0, 0, 3, 20, 41, age])


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("year", (2010, 2011, 2012, 2014, 2015, 1349)),
        ("year", (2010, 2011, 2012, 2014, 1349, 1015)),
        ("year", (1998, 2004, 2012, 1720, 550, -2900)),
        ("year CE", (2015, 1200, 300, 0, -400, -2900)),
        ("date", (*DAYS[:4], "1348..1350", "3000 BCE")),
        ("date", (*DAYS[:5], "1976-10-01")),
        ("age (BP)", (0, 0, 0, 0, 0, 700_000)),
        ("age (Ma)", (0, 0, 0.012, 0.5, 66, 505)),
    ],
)
def test_ancient_samples_are_accepted(heading, values):
    assert "oldest tip is 'f'" in find_notice(load_table(f"name,{heading}", values), "oldest tip")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20XX-XX-XX", (2000, 2016 + 329.5 / 366)),
        ("199X", (1990, 2000)),
        ("2015-XX-30", (2015, 2016)),
        ("2015-01-05/2015-01-11", (2015 + 4.5 / 365, 2015 + 10.5 / 365)),
        ("2015-01/2015-02", (2015, 2015 + 59 / 365)),
        ("Jan-2015/Feb-2015", (2015, 2015 + 59 / 365)),
        ("2013/2014", (2013, 2015)),
        ("44 BCE", (-43, -42)),
    ],
)
def test_partial_dates_are_ranges(text, expected):
    time = load_table("name,date", [*DAYS[:5], text]).analysis.time
    assert [time.present - age for age in reversed(time.tip_ages[5].arguments)] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("missing", ["", "NA", "?", "XXXX-XX-XX", "not collected", None])
def test_undated_tips(missing):
    table = {"names": TAXA[:5]} if missing is None else {}
    values = DAYS[:5] if missing is None else [*DAYS[:5], missing]
    with pytest.raises(InputError, match=r"no date for 'f'.*--undated sample.*--undated drop"):
        load_table("name,date", values, **table)
    dropped = load_table("name,date", values, undated="drop", **table)
    assert dropped.analysis.alignment.taxa == TAXA[:5]
    assert_config_round_trip(dropped)
    sampled = load_table("name,date", values, undated="sample", **table)
    assert sampled.analysis.time.tip_ages[5].arguments == pytest.approx((0, 4 + 164 / 366), abs=1e-5)
    assert_config_round_trip(sampled)


def test_taxon_missing_from_age_table_is_not_assumed_extant():
    with pytest.raises(InputError, match=r"no date for 'taxon_f'\. Did you mean 'taxon_ff'"):
        load_table("name,age", AGES, taxa=(*TAXA[:5], "taxon_f"), names=(*TAXA[:5], "taxon_ff"))


def test_undated_names():
    path = write_fasta(["a_2001.5", "b_2002.5", "c_2004.5", "d_NA"])
    assert get_dates(load_analysis(path, date_pattern="_([0-9.]+)$", undated="sample"))[3] == "uniform(2001.5,2004.5)"


def test_zero_minimum_age_means_extant_taxon():
    bounds = [0, 0, 0, 0, 7, 11], [1.8, 2.6, 0.8, 0.01, 9, 14]
    fossils = ["uniform(7,9)", "uniform(11,14)"]
    assert get_ages(load_table("taxon,min_age,max_age", *bounds, tree_prior="fbd")) == [0, 0, 0, 0, *fossils]
    status = ["extant"] * 3 + ["extinct"] * 3
    loaded = load_table("taxon,min_age,max_age,status", *bounds, status, tree_prior="fbd")
    assert get_ages(loaded) == [0, 0, 0, "uniform(0,0.01)", *fossils]
    assert get_ages(load_table("taxon,min_age,max_age", *bounds, tree_prior="constant"))[0] == "uniform(0,1.8)"


@pytest.mark.parametrize("add_taxa", ["all", "fossil"])
def test_a_dated_taxon_without_characters(add_taxa):
    arguments = {"names": (*TAXA, "fossil", "Total"), "tree_prior": "fbd"}
    assert "'fossil'" in find_notice(load_table("name,age", [*AGES, 3000, 6300], **arguments), "--add-taxa")
    loaded = load_table("name,age", [*AGES, 3000, 6300], add_taxa=add_taxa, **arguments)
    alignment = loaded.analysis.alignment
    assert (alignment.taxa, get_ages(loaded)) == ((*TAXA, "fossil"), [*AGES, 3000])
    assert not alignment.alphabet.is_known[alignment.codes[-1]].any()
    assert_config_round_trip(loaded)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("MN90000{0}.1 Example virus isolate {0}, complete genome", "MN90000{0}"),
        ("MN90000{0}.1 Example virus isolate {0}, complete genome", "MN90000{0}.1"),
        ("MN90000{0}", "MN90000{0}.2"),
        ("gi|77{0}|gb|MN90000{0}.1| Example virus", "MN90000{0}"),
        ("CY00000{0}_A_Peru_2009", "CY00000{0}"),
        ("hCoV-19/Peru/X{0}/2020|EPI_ISL_40{0}|{1}", "EPI_ISL_40{0}"),
        ("hCoV-19/Costa Rica/X{0}/2020|EPI_ISL_40{0}|{1}", "Costa Rica/X{0}/2020"),
        ("EPI_ISL_40{0}", "hCoV-19/Peru/X{0}/2020|EPI_ISL_40{0}|{1}"),
    ],
)
def test_database_headers_match_by_their_unique_field(header, name):
    taxa, names = ([form.format(index, day) for index, day in enumerate(DAYS)] for form in (header, name))
    assert get_dates(load_table("date,id", names[::-1], taxa=taxa, names=DAYS[::-1])) == YEARS


@pytest.mark.parametrize(
    ("taxa", "names"),
    [
        ((*TAXA[:4], "x|1", "x|2"), (*TAXA[:4], "x", "y")),
        ((*TAXA[:5], "Ursus arctos"), (*TAXA[:5], "Ursus")),
        ((*TAXA[:5], "MN900001.1"), (*TAXA[:5], "MN900001.2")),
    ],
)
def test_ambiguous_fields_do_not_match(taxa, names):
    with pytest.raises(InputError, match="no date for"):
        load_table("name,date", DAYS, taxa=taxa, names=names)


def test_xlsx_workbook_with_date_cells():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the samples"])
    sheet = workbook.create_sheet("Samples")
    for row in (["Sampling, by year"], [], [None, "id", "age", "date"]):
        sheet.append(row)
    for index, day in enumerate(DAYS):
        sheet.append([None, 101 + index, 30, datetime.datetime.fromisoformat(day)])
    workbook.save("dates.xlsx")
    path = write_fasta([str(101 + index) for index in range(6)])
    assert get_dates(load_analysis(path, dates="dates.xlsx")) == YEARS
    workbook.copy_worksheet(sheet)["D4"] = datetime.date(2014, 1, 1)
    workbook.save("dates.xlsx")
    with pytest.raises(InputError, match="give different dates"):
        load_analysis(path, dates="dates.xlsx")


def test_ods_workbook_with_date_cells():
    rows = "".join(
        f'<table:table-row><table:table-cell office:value-type="string"><text:p>{taxon}</text:p></table:table-cell>'
        f'<table:table-cell office:value-type="date" office:date-value="{day}"/></table:table-row>'
        for taxon, day in zip(TAXA, DAYS, strict=True)
    )
    with zipfile.ZipFile("dates.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="S">{rows}</table:table></office:body>')
    assert get_dates(load_analysis(write_fasta(), dates="dates.ods")) == YEARS


def test_workbook_format_is_detected_from_content():
    text = "\n".join(map("\t".join, zip(TAXA, DAYS, strict=True)))
    assert get_dates(load_analysis(write_fasta(), dates=write_file("dates.xls", text))) == YEARS
    with pytest.raises(InputError, match="cannot read the workbook"):
        load_analysis(write_fasta(), dates=write_file("dates.xlsx", "PK\x03\x04 truncated"))
