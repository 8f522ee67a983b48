import pandas as pd
import pytest

import bayesclv as clv

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")

CLEAN = "customer_id,date,amount\n007,2024-01-31,1234.5\n#7,2024-02-01,-3\n"
ROWS = [["#7", pd.Timestamp("2024-02-01"), -3], ["007", pd.Timestamp("2024-01-31"), 1234.5]]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "orders [1].csv").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Orders\n\nCustomer ID ;Order Date;Total (EUR)\n007;31.01.2024;1.234,50 €\n\n#7;01.02.2024;-3,00 €\n;;\n",
        'Report,,\nClient,DATE,Sales,\n007,1/31/2024 9:00 PM,"$1,234.50",\n   \n#7,2/1/2024 9:00 AM,($3),\n',
        "amount\tdate\tid\n1 234.5\tJan 31, 2024\t007\n-3\t1 February 2024\t#7\n",
        "id, date, amount\n007, 45322, 1.2345e3\n#7, 45323, -3\n",
    ],
)
def test_files_as_people_save_them(saved, collected, text, lazy):
    assert collected(clv.read_log(saved(text), lazy=lazy)).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "zip", "parquet", "xlsx"])
def test_formats(tmp_path, collected, suffix, lazy):
    log = pd.DataFrame(ROWS, columns=["customer_id", "date", "amount"])
    {"parquet": log.to_parquet, "xlsx": log.to_excel}.get(suffix, log.to_csv)(tmp_path / f"log.{suffix}")
    assert collected(clv.read_log(tmp_path / f"log.{suffix}", lazy=lazy)).to_numpy().tolist() == ROWS


def test_ids_are_kept_as_written(saved):
    ids = ["007", "7", "007", "9007199254740992", "9007199254740993", "NA", "1e3"]
    log = clv.read_log(saved("id,date,age\n" + "".join(f"{name},2024-01-01,40\n" for name in ids)), keep="age")
    assert clv.summarize(log)["customer_id"].tolist() == sorted(set(ids))
    assert log["age"].sum() == 280


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_option(saved, encoding):
    path = saved("id,date,amount\nZoë,2024-01-01,5 €\n", encoding)
    with pytest.raises(ValueError, match="encoding="):
        clv.read_log(path)
    assert clv.read_log(path, encoding=encoding).loc[0, ["customer_id", "amount"]].tolist() == ["Zoë", 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;date;amount\nA;2024-01-01;1.234\n", "decimal="),
        ("id,date,amount\nA,01/02/2024,1\n", "date_format="),
        (CLEAN + "B,2024-01-01,n/a\n", r"'amount'.*data row 3 of customer B: 'n/a'"),
        (CLEAN + "B,2024-01-01,1,234.50\n", "more cells than its header"),
        ("id,date,amount\n", "no rows"),
        ("", "empty"),
    ],
)
def test_refusals_name_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        clv.read_log(saved(text))


def test_a_triangle_with_a_title_and_percentages(saved):
    table = clv.read_table(saved("Retention\n\n;Month 0;Month 1\n2024-01;100 %;62,5 %\n2024-02;100 %;\n"))
    expected = [
        ["2024-01", 0, True, 30, "month"],
        ["2024-01", 1, False, 50, "month"],
        ["2024-02", 0, False, 80, "month"],
    ]
    assert clv.renewals_from_table(table, size=80).to_numpy().tolist() == expected


def test_online_retail_as_it_is(shared_file):
    path = shared_file("online_retail.csv.gz")
    with pytest.warns(clv.Notice, match="135,080"):
        log = clv.read_log(path)
    lines = pd.read_csv(path, usecols=["Quantity", "UnitPrice", "CustomerID"]).dropna()
    assert log["customer_id"].nunique() == 4372
    assert log["amount"].sum() == pytest.approx(lines["Quantity"] @ lines["UnitPrice"])


def test_an_extra_cell_far_down_is_not_dropped(saved):
    with pytest.raises(ValueError, match="data row 30001: '234"):
        clv.read_log(saved("id,date,amount\n" + "A,2024-01-01,5\n" * 30_000 + "B,2024-01-02,1,234.5\n"))


def test_a_column_that_read_log_left_out_is_refused_with_the_way_to_keep_it(tmp_path):
    (file := tmp_path / "orders.csv").write_text("Customer,Date,Country\n1,2024-01-31,Peru\n")
    with pytest.raises(ValueError, match=r"read_log\(path, keep='Country'\)"):
        clv.summarize(clv.read_log(file), keep="Country")
    assert clv.summarize(clv.read_log(file, keep="Country"), keep="Country").Country.tolist() == ["Peru"]
