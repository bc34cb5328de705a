"""What a table's cells mean. The stored hashes are those that format 1 recorded."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedsim.core.errors import InputError
from fedsim.data import limits
from fedsim.data.options import DataOptions
from fedsim.network.devices import read_devices
from tests.data.support import dense, load, save

ADULT = "41, Private, 38, <=50K\n52, State-gov, 45, >50K\n23, Private, 20, <=50K\n47, Private, 50, >50K\n"
LETTERS = "".join(f"{chr(65 + row % 26)},{row % 16},{row % 7},{row % 4}\n" for row in range(104))


def column(cells):
    return save("t.csv", "a,x,label\n" + "".join(f'"{cell}",{row},{row % 2}\n' for row, cell in enumerate(cells)))


def test_the_layout_of_uci_adult():
    test = "|1x3 Cross validator\n25, Private, 40, <=50K.\n38, ?, 50, >50K.\n28, Local-gov, 30, >50K.\n\n"
    data = load(save("adult.data", ADULT + "\n"), test_data=save("adult.test", test), format="csv", drop_missing=True)
    assert dense(data.train) == [[41, 1, 0, 38], [52, 0, 1, 45], [23, 1, 0, 20], [47, 1, 0, 50]]
    assert data.train.targets.tolist() == [-1, 1, -1, 1]
    assert (dense(data.test), data.test.targets.tolist()) == ([[25, 1, 0, 40], [28, 0, 0, 30]], [-1, 1])


@pytest.mark.parametrize("cells", [["1st", "2nd"], ["<=50K", ">50K"], ["18-64", "65+"], ["jan", "may"], ["#a", "#b"]])
def test_bounds_ranks_and_months_are_categories(cells):
    assert dense(load(column(cells * 2)).train) == [[1, 0, 0], [0, 1, 1], [1, 0, 2], [0, 1, 3]]


@pytest.mark.parametrize(
    "form",
    [
        "2024-03-0{}",
        "0{}/03/2024",
        "{}.3.24",
        "2024-03-0{}T10:00:00Z",
        "{} Mar 2024",
        "March {}, 2024",
        "2024-0{}",
        "1{}:30",
    ],
)
def test_repeated_dates_are_refused(form):
    name = column([form.format(day) for day in (1, 2, 3)] * 10)
    with pytest.raises(InputError, match=r"line 2: column 'a' .*a date.*ignore_columns"):
        load(name)
    assert load(name, ignore_columns="a").train.features.shape == (30, 1)
    assert load(name, text_columns="a").train.features.shape == (30, 4)


@pytest.mark.parametrize(
    ("cells", "owners"),
    [
        (["1234567890123456702", "1234567890123456701"], [1, 0]),
        (["NA", "EU", "AS", "NA"], [2, 1, 0, 2]),
        (["10", "9", "007", "7"], [3, 2, 0, 1]),
        (["10", "2,0"], [1, 0]),
        (["Z\u00fcrich", "Bern", "Zu\u0308rich"], [1, 0, 1]),
        (["1.10", "1.1", "1e2", "100"], [1, 0, 3, 2]),
        (["Acme Inc.", "Acme Inc", "acme inc"], [1, 0, 2]),
        (["7", "b", "10", "2024-03-01"], [2, 3, 0, 1]),
    ],
)
@pytest.mark.parametrize("text_columns", [None, "a"])
def test_an_id_is_text_as_typed(cells, owners, text_columns):
    train = load(column(cells), len(set(owners)), worker_column="a", text_columns=text_columns).train
    assert train.owners.tolist() == owners


@pytest.mark.parametrize("cells", [["1", "2", "NA", "1"], ["a", "b", "", "a"]])
def test_a_missing_id(cells):
    with pytest.raises(InputError, match="line 4: the worker's id is missing"):
        load(column(cells), worker_column="a")
    assert load(column(cells), worker_column="a", drop_missing=True).train.owners.tolist() == [0, 1, 0]


def test_ids_that_a_spreadsheet_has_rounded():
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        load(column(["1.23457E+18", "1.23457E+18", "2E+18"]), worker_column="a")


def test_long_numbers_as_categories_stay_apart():
    assert dense(load(column([2**60 + 1, 2**60 + 2]), text_columns="a").train) == [[1, 0, 0], [0, 1, 1]]


@pytest.mark.parametrize("content", [LETTERS, "".join(f"{row % 47},{row % 16},0\n" for row in range(470))])
def test_the_label_is_never_a_guess_between_two(content):
    with pytest.raises(InputError, match="first column or the last"):
        load(save("t.csv", content), kind="classes")
    assert load("t.csv", kind="classes", target=1).classes in (26, 47)


@pytest.mark.parametrize("first", ["name,x,label\nb,1,0\n", "b,1,0\n", ""])
def test_a_row_that_begins_like_a_comment_is_not_dropped(first):
    content = first + "# 1 fan,2,1\nb,3,0\nc,4,1\n"
    with pytest.raises(InputError, match=f"line {first.count(chr(10)) + 1} may be a comment or a row"):
        load(save("t.csv", content), target=-1)
    assert load(save("t.csv", content.replace("# ", "#")), target=-1).train.targets.size == 3 + bool(first)


def test_an_unnamed_index_under_a_header_that_is_a_comment():
    content = "# ,a,y\n1,0.5,0\n2,1.5,1\n3,2.5,0\n"
    assert load(save("t.csv", content)).train.features.tolist() == [[0.5], [1.5], [2.5]]


def test_a_header_that_is_a_comment_above_words_alone():
    rows = "red,big,u\nblue,big,v\nred,small,u\n"
    assert dense(load(save("t.csv", "# colour,size,y\n" + rows)).train) == [[0, 1, 1, 0], [1, 0, 1, 0], [0, 1, 0, 1]]
    with pytest.raises(InputError, match="line 1 may be a comment or a row"):
        load(save("t.csv", "# 1 red,big,u\n" + rows), target=-1)


def test_a_title_with_counts():
    content = "4,2,sick,well\n1.5,2,3,4,5,0\n2.5,1,3,4,5,1\n0.5,2,1,4,5,0\n3.5,2,3,1,5,1\n"
    assert load(save("t.csv", content)).train.features[:, 0].tolist() == [1.5, 2.5, 0.5, 3.5]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_cells_over_several_lines_and_stray_quotes(end):
    rows = [f"note,{row},{row % 2}" for row in range(300)]
    lines = ["", 'note,"x', 'cm",y', *rows, '"two', 'lines",300,0']
    train = load(save("t.csv", end.join(lines)), ignore_columns=1).train
    assert train.features[:, 0].tolist() == list(range(301))
    with pytest.raises(InputError, match="line 306: column 'y' has no value"):
        load(save("t.csv", end.join([*lines, "note,1,NA"])), ignore_columns=1)
    with pytest.raises(InputError, match="line 304: a quotation mark"):
        load(save("t.csv", end.join([*lines[:-2], '"a,1,0', '"b,2,1'])), ignore_columns=1)


def test_a_short_row_is_no_missing_value():
    rows = "".join(f"{row},{row % 2},u\n" for row in range(300))
    for options in ({"drop_missing": True}, {"text_columns": "c"}):
        with pytest.raises(InputError, match="line 302 has 2 cell"):
            load(save("t.csv", f"a,y,c\n{rows}1,0"), **options)


@pytest.mark.parametrize(
    ("odd", "cause"), [("oops,1", "'oops' among numbers"), ("1,1,1", "has 3 cell"), ("1", "has 1 cell")]
)
def test_a_fault_far_down_a_large_file(odd, cause):
    rows = "0.123456789,0\n0.5,1\n" * 150_000
    with pytest.raises(InputError, match=f"line 300002.*{cause}"):
        load(save("t.csv", f"a,y\n{rows}{odd}\n{rows}"))


def test_every_digit_counts_in_a_file_that_is_read_on_several_cores():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30_000, 10)) * 10.0 ** rng.integers(-40, 40, (30_000, 10))
    pd.DataFrame(rows).add_prefix("x").assign(y=np.arange(30_000) % 2).to_csv("t.csv", index=False)
    assert np.array_equal(load("t.csv").train.features, rows)


@pytest.mark.parametrize("rows", [300, 1_200_000])
def test_cells_far_down_mean_what_they_do_at_the_top(rows):
    """Left to guess, pandas takes a stretch of −0 and 1 for integers, which have no −0, and TRUE for True."""
    top = "a,b,y\n0.5,u,0\n1.5,TRUE,1\n"
    train = load(save("t.csv", top + "1,u,0\n" * 250 + "1,TRUE,1\n" * rows + "-0,TRUE,-0\n")).train
    assert np.signbit(train.features[-1]).tolist() == [True, False, False]
    assert train.features[-1].tolist() == [0, 1, 0]
    integers = "a,y\n" + "1,0\n2,1\n" * 150
    assert load(save("t.csv", integers + "-0,1")).digest == load(save("t.csv", integers + "-0.0,1")).digest


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (b"1\0\0,u,0", "NUL"),
        (b"1,u\0\0,0", "NUL"),
        (b"1,\xf6,0", "not utf-8"),
        (b'1, "u",0', None),
        (b"\r1,u,0\r\r,,\r", None),
    ],
)
def test_the_text_is_checked_past_the_start_that_is_held(odd, cause):
    save("t.csv", b"a,b,y\n" + b"0.123456789,u,0\n0.123456789,v,1\n" * 35_000 + odd + b"\n2,v,1\n")
    if cause:
        with pytest.raises(InputError, match=cause):
            load("t.csv")
    else:
        assert load("t.csv").train.features[70_000:].tolist() == [[1, 1, 0], [2, 0, 1]]


STORED = {
    "a,b,c,y\n-0,True,007,u\n1,False,10,v\n2,True,2.0,u\n": ({"text_columns": "c"}, "8cbbbc4668e2"),
    "site;x;y\n10;0,1;1\n9;NA;0\n9;1,25;0\n": ({"worker_column": "site", "drop_missing": True}, "69b64e2fbe5e"),
    "zip,x,y\n" + "".join(f"{n % 1100},{n % 3},{n % 2}\n" for n in range(1200)): ({"text_columns": 1}, "8b652d2aaa8b"),
}


@pytest.mark.parametrize("content", STORED, ids=["dense", "workers", "sparse"])
def test_stored_hashes_hold(content):
    options, digest = STORED[content]
    assert load(save("t.csv", content), **options).digest.startswith(digest)


def test_a_file_that_expands_past_the_limit_is_refused_without_being_held(monkeypatch):
    """The data is cut short just past the limit, so reading on would give another message."""
    monkeypatch.setattr(limits, "HELD_AT_ONCE", 2**10)
    member = gzip.compress(b"1,0.5\n0,1.5\n" * 2**17)
    assert load(save("t.csv.gz", member), target=1).train.targets.size == 2**18
    monkeypatch.setattr(limits, "max_bytes", lambda: 2**25)
    with pytest.raises(InputError, match=r"t\.csv\.gz: its text needs .* a third of the memory at hand"):
        load(save("t.csv.gz", member * 40 + member[:50]))


def test_a_line_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", 100)
    for name in ("t.csv", "t.svm"):
        with pytest.raises(InputError, match="longer than the limit of 100"):
            load(save(name, "1 1:1\n" + "1," * 200))


def test_an_id_that_may_be_a_gap_is_not_dropped():
    name = column(["NA", "EU", "AS", "NA"])
    with pytest.raises(InputError, match="'NA' may be a name or a gap"):
        load(name, worker_column="a", drop_missing=True)
    assert load(name, 3, worker_column="a", drop_missing=True, text_columns="a").train.owners.tolist() == [2, 1, 0, 2]


def test_a_number_that_is_also_a_columns_name():
    name = save("t.csv", "0,1,2\n0.5,1,0\n1.5,0,1\n2.5,0,0\n")
    with pytest.raises(InputError, match="For the name give '2', and for the number '1'"):
        load(name, header=True, target=2)
    for target, labels in (("2", [-1, 1, -1]), (3, [-1, 1, -1]), ("1", [1, -1, -1])):
        assert load(name, header=True, target=target).train.targets.tolist() == labels


@pytest.mark.parametrize(
    "content",
    [
        '"a" "b" "y"\n"1" 0.5 2 0\n"2" 1.5 3 1\n"7" 2.5 2 0\n',
        '"a"\t"b"\t"y"\n"Fiat"\t0.5\t2\t0\n"Volvo"\t1.5\t3\t1\n"Ford"\t2.5\t2\t0\n',
        ",Unnamed: 0.1,Unnamed: 0,a,b,y\n0,0,0,0.5,2,0\n1,1,1,1.5,3,1\n2,2,2,2.5,2,0\n",
    ],
    ids=["write.table", "with row names", "saved thrice by pandas"],
)
def test_row_names_are_no_feature(content):
    train = load(save("t.csv", content)).train
    assert (dense(train), train.targets.tolist()) == ([[0.5, 2], [1.5, 3], [2.5, 2]], [-1, 1, -1])


@pytest.mark.parametrize("last", ["a,21,10.5", "Ergebnis,1,1", "Mittelwert,3.5,1.75"])
def test_totals_without_an_english_name(last):
    rows = "k,x,y\n" + "".join(f"a,{row},{row / 2}\n" for row in range(7))
    with pytest.raises(InputError, match="line 9 is a row of totals"):
        load(save("t.csv", rows + last), kind="numbers")
    assert load(save("t.csv", rows + "a,21,10"), kind="numbers").train.targets.size == 8


def test_a_short_title_above_measurements_is_no_header_above_row_names():
    with pytest.raises(InputError, match="line 1 has 3 cell"):
        load(save("t.csv", "Plant growth data\n0.5 2 3 0\n1.5 3 1 1\n2.5 2 2 0\n"), target=-1)


def test_blank_cells_after_a_separator_and_a_space():
    assert dense(load(save("t.csv", "0.1, , 0.2, 1\n0.3, , 0.4, 0\n")).train) == [[0.1, 0.2], [0.3, 0.4]]
    assert dense(load(save("t.csv", "a, y\nred, u\nblue, v\n, \n"), target="y").train) == [[0, 1], [1, 0]]


@pytest.mark.parametrize("last", ["Gesamtschule,0,1,1", "Somme,0,1,1", "b,2,2,0"])
def test_last_rows_that_are_no_totals(last):
    rows = "k,p,q,y\n" + "a,1,0,1\nb,0,1,0\n" * 2 + "a,0,0,1\nb,0,0,0\n"
    assert load(save("t.csv", rows + last)).train.targets.size == 7


@pytest.mark.parametrize("name", ["X", "X.1", "...1"])
@pytest.mark.parametrize("start", [0, 1])
def test_an_index_that_r_has_named_is_no_silent_feature(name, start):
    rows = "".join(f'"{row + 1}",{row + start},{row / 2},{row % 2}\n' for row in range(3))
    with pytest.raises(InputError, match=f"column '{name}' counts the rows.*ignore_columns.*rename"):
        load(save("t.csv", f'"","{name}","a","y"\n{rows}'))
    assert dense(load("t.csv", ignore_columns=name).train) == [[0], [0.5], [1]]
    assert dense(load(save("t.csv", f'"","t","a","y"\n{rows}')).train)[2] == [2 + start, 1]


def test_a_real_x_is_a_feature():
    assert dense(load(save("t.csv", "X,Y\n1,0\n2,1\n3,0\n")).train) == [[1], [2], [3]]
    assert dense(load(save("t.csv", "X,Z,Y\n1,5,0\n2,5,1\n4,5,0\n")).train) == [[1, 5], [2, 5], [4, 5]]


@pytest.mark.parametrize(
    ("cells", "decimal", "owners"),
    [
        (["1,200", "900"], ".", [1, 0]),
        (["1,200", "900"], ",", [0, 1]),
        (["1.200", "900"], ",", [1, 0]),
        (["10,1", "9,2"], ".", [0, 1]),
        (["10,1", "9,2"], None, [1, 0]),
    ],
)
def test_ids_sort_as_the_tables_numbers_are_written(cells, decimal, owners):
    """The orders are those of the first release, which a stored hash depends on."""
    assert load(column(cells), worker_column="a", decimal=decimal).train.owners.tolist() == owners


@pytest.mark.parametrize("odd", ["1,0,5", "1,0,NA", "1,0,,5"])
def test_a_cell_past_a_trailing_separator(odd):
    rows = "a,y\n" + "1,0,\n2,1,\n" * 150
    assert dense(load(save("t.csv", rows + "3,0\n4,1,,\n")).train)[-3:] == [[2], [3], [4]]
    with pytest.raises(InputError, match=r"line 302 has . cell"):
        load(save("t.csv", rows + odd))


@pytest.mark.parametrize("word", ["u", '"u"'])
def test_lines_are_counted_past_notes_and_empty_rows(word):
    rows = "a,b,y\n" + f"1,{word},0\n-2,v,1\n" * 150 + "\n,,\n\n# a note\n.5,v,0\n , ,\n3,u,\n"
    with pytest.raises(InputError, match="line 308: column 'y' has no value"):
        load(save("t.csv", rows))
    assert dense(load("t.csv", drop_missing=True).train)[-3:] == [[1, 1, 0], [-2, 0, 1], [0.5, 0, 1]]


def test_words_that_pandas_would_respell():
    train = save("t.csv", "a,y\n1,NA\n2,TRUE\n3,FALSE\n")
    data = load(train, test_data=save("u.csv", "a,y\n1, TRUE\n2, FALSE\n"), drop_missing=True)
    assert data.train.targets.tolist() == data.test.targets.tolist() == [1, -1]
    with pytest.raises(InputError, match="Spell them alike"):
        load(save("t.csv", "a,y\nNA,0\nTRUE,1\ntrue,0\n"), drop_missing=True)


def devices(content):
    return read_devices(Path(save("d.csv", content)), DataOptions(data="d.csv", header=True), ("up", "latency"))


@pytest.mark.parametrize("title", ["", "Measured uplinks\n", "Phones\n\n", "Rates up, in Mbit/s\n", "# up\n"])
@pytest.mark.parametrize(
    "rows", ["up\n1.5\n2\n", '"Up"\r\n1,5\r\n2\r\n# up to May\r\n', "up,\n1.5,\n2,\n", ",up\n0,1.5\n1,2\n"]
)
def test_one_column_of_devices(title, rows):
    assert devices(title + rows)["up"].tolist() == [1.5, 2]


def test_a_title_that_names_a_key_above_devices():
    assert devices("Latency\nup,latency\n1,5\n2,7\n")["latency"].tolist() == [5, 7]
    with pytest.raises(InputError, match="unknown column 'upload'"):
        devices("upload\n1\n2\n")
    with pytest.raises(InputError, match="line 4: column 'up' has 'up'"):
        devices(";up\n0;1,5\n1;2\n" * 2)
    with pytest.raises(InputError, match="set `decimal`"):
        devices('up,latency\n"1,200.5",1\n')
    with pytest.raises(InputError, match="line 4: column 'up' has 'latency'"):
        devices("up\n1\n2\nlatency\n5\n7\n")


ROWS = [[1.5, 2.5], [3.5, 4.5], [5.5, 0.5]]
SPACED = "a b y\n1.5 2.5 0\n3.5 4.5 1\n5.5 0.5 0\n"


@pytest.mark.parametrize("separator", " ,\t")
@pytest.mark.parametrize("comment", ["# my data", '# from "The Book", 2nd ed.', '# Smith, "The Book" 2', '# a,"b'])
def test_a_comment_may_say_anything(separator, comment):
    table = SPACED.replace(" ", separator)
    for content in (f"{comment}\n{table}", f"{table}{comment}\n", f"{comment}\n{table}{comment}\n"):
        assert load(save("t.csv", content)).train.features.tolist() == ROWS


@pytest.mark.parametrize("separator", " |;\t")
@pytest.mark.parametrize("header", [True, False])
def test_decimal_commas_beside_any_separator(separator, header):
    table = SPACED.replace(".", ",").replace(" ", separator)
    assert load(save("t.csv", table if header else table[6:])).train.features.tolist() == ROWS


def test_words_with_spaces_are_no_decimal_commas():
    assert dense(load(save("t.csv", "site,y\n" + "Site 1,0\nSite 2,1\n" * 9)).train) == [[1, 0], [0, 1]] * 9


def test_the_index_of_pandas_between_spaces():
    pd.DataFrame(ROWS, columns=["a", "b"]).assign(y=[0, 1, 0]).to_csv("t.csv", sep=" ")
    assert load("t.csv").train.features.tolist() == ROWS


@pytest.mark.parametrize("cells", [("True", "False"), ("1", "0")])
def test_a_test_table_may_not_respell_words(cells):
    table = "c,a,y\n" + "{0},1,1\n{1},2,0\n" * 5
    train, test = save("train.csv", table.format("TRUE", "FALSE")), save("test.csv", table.format(*cells))
    with pytest.raises(InputError, match=r"test.csv: line [23]: column 'c'.*Spell them alike"):
        load(train, test_data=test)


@pytest.mark.parametrize("form", ["{:.3f}D+00", "{:.1f} kg/m2", "USD {:.2f}", "tensor({:.4f})", "{:.0f} m2"])
def test_numbers_in_disguise_are_no_categories(form):
    name = column([form.format(1.5 * number) for number in range(-5, 25)] * 3)
    with pytest.raises(InputError, match="not a plain number"):
        load(name)
    assert load(name, text_columns="a").train.features.shape == (90, 31)


@pytest.mark.parametrize("cells", [["250.1", "250.10"], ["010", "10"]])
def test_codes_that_are_one_number_do_not_merge(cells):
    with pytest.raises(InputError, match="put a letter before"):
        load(column(cells), text_columns="a")
    assert load(column([f"c{cell}" for cell in cells]), text_columns="a").train.features.shape == (2, 3)
    assert load(column(["10", "10.0"]), text_columns="a").train.features.shape == (2, 2)


@pytest.mark.parametrize("rows", [0, 300])
def test_two_stray_quotes_swallow_no_row(rows):
    content = "n\ta\ty\n" + "x\t1\t1\n" * (rows + 1) + '"\t2\t0\n"\t3\t1\nq\t4\t0\n'
    with pytest.raises(InputError, match=f"line {rows + 3}: a quotation mark"):
        load(save("t.csv", content), ignore_columns="n")


def test_a_header_among_rows_of_words():
    table = "c,d,y\n" + "u,p,yes\nv,q,no\n" * 150
    with pytest.raises(InputError, match="line 302 repeats the header"):
        load(save("t.csv", table * 2), kind="classes")


@pytest.mark.parametrize("gap", ["\\N", "#REF!", "#DIV/0!"])
def test_the_gaps_of_databases_and_spreadsheets(gap):
    assert dense(load(column(["u", "v", gap]), drop_missing=True).train) == [[1, 0, 0], [0, 1, 1]]
