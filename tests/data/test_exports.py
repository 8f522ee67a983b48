"""Orders as shops and payment systems export them: statuses, lines, repeats, refunds, currencies and guests."""

import decimal
import io
import uuid

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayesclv as clv
from bayesclv.data.log import tell_account
from bayesclv.data.orders import orders_of
from bayesclv.notices import recorded

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")

STRIPE = """id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Status,Customer ID
ch_1,2025-01-05 10:00:00,20.00,0.00,usd,true,Paid,cus_A
ch_2,2025-02-05 10:00:00,20.00,0.00,usd,false,Failed,cus_A
ch_3,2025-02-08 10:00:00,20.00,0.00,usd,false,Failed,cus_A
ch_4,2025-01-10 09:00:00,50.00,0.00,usd,true,Paid,cus_B
ch_5,2025-03-01 09:00:00,50.00,50.00,usd,true,Refunded,cus_B
ch_6,2025-03-02 12:00:00,30.00,0.00,usd,false,Failed,cus_C
"""
SHOPIFY = """Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem price,Refunded Amount
#1001,a@example.com,paid,2025-01-05 10:01:00 -0500,55.00,2025-01-05 10:00:00 -0500,2,15.00,0.00
#1001,a@example.com,,,,2025-01-05 10:00:00 -0500,1,20.00,
#1002,a@example.com,paid,2025-04-02 09:01:00 -0400,25.00,2025-04-02 09:00:00 -0400,1,20.00,0.00
#1003,b@example.com,refunded,2025-04-03 09:01:00 -0400,45.00,2025-04-03 09:00:00 -0400,2,20.00,45.00
"""
TWO_CURRENCIES = "customer_id,date,amount,currency\na,2024-01-01,10,USD\na,2024-01-09,20,usd\nb,2024-01-02,3000,JPY\n"
LINES = "order_id,customer_id,date,sku,amount\n"

# Each export, with every customer's amounts by purchase day.
EXPORTS = {
    "stripe": (STRIPE, {"cus_A": [20], "cus_B": [50]}),
    "stripe in two currencies": (
        """id,Created (UTC),Amount,Amount Refunded,Currency,Converted Amount,Converted Amount Refunded,\
Converted Currency,Status,Customer ID,Customer Email,Invoice ID,order_id (metadata)
ch_1,2025-01-05 10:00,3000,0,jpy,20.00,0.00,usd,Paid,cus_A,a@example.com,in_1,
ch_2,2025-02-05 10:00,30.00,10.00,usd,30.00,10.00,usd,Paid,cus_A,a@example.com,in_2,
ch_3,2025-02-06 10:00,30.00,0.00,usd,,,,Failed,cus_B,b@example.com,in_3,
ch_4,2025-02-07 10:00,30.00,0.00,usd,30.00,0.00,usd,Paid,cus_B,b@example.com,in_3,""",
        {"cus_A": [20, 20], "cus_B": [30]},
    ),
    "stripe's api": (
        """id,amount,amount_refunded,created,currency,customer,refunded,status
ch_1,2000,0,1736071200,usd,cus_A,false,succeeded
ch_2,2550,500,1738749600,usd,cus_A,false,succeeded
ch_3,900,0,1738749700,usd,cus_B,false,failed""",
        {"cus_A": [20, 20.5]},
    ),
    "shopify": (SHOPIFY, {"a@example.com": [55, 25]}),
    "shopify twice": (SHOPIFY + SHOPIFY.split("\n", 1)[1], {"a@example.com": [55, 25]}),
    "shopify with the total on every line": (
        """Name,Email,Financial Status,Total,Created at,Lineitem price
#1,a@example.com,paid,30,2024-01-05,10
#1,a@example.com,paid,30,2024-01-05,20
#2,A@example.com,paid,15,2024-02-05,15
#3,a@example.com,voided,99,2024-03-05,99
#4,NULL,paid,5,2024-03-06,5""",
        {"a@example.com": [30, 15]},
    ),
    "shopify with bare further lines": (
        """Name,Email,Financial Status,Currency,Total,Created at,Lineitem name,Cancelled at,Refunded Amount,Id
#1,a@example.com,partially_refunded,EUR,30,2024-01-05,Mug,,12,5001
#1,,,,,,Cap,,,
#2,a@example.com,paid,EUR,15,2024-02-05,Mug,2024-02-06 10:00:00 +0100,0,5002
#2,,,,,,Cap,,,
#3,,paid,EUR,9,2024-02-07,Mug,,0,5003
#3,,,,,,Cap,,,""",
        {"a@example.com": [18]},
    ),
    "statuses that changed between two exports": (
        """order_id,email,order_date,status,total
1,a@example.com,2024-01-05,pending,30
2,a@example.com,2024-02-05,paid,15
3,b@example.com,2024-02-06,paid,40
1,a@example.com,2024-01-05,paid,30
2,a@example.com,2024-02-05,refunded,15
3,b@example.com,2024-02-07,paid,40""",
        {"a@example.com": [30], "b@example.com": [40]},
    ),
    "woocommerce": (
        """order_id,order_number,order_date,paid_date,status,order_total,refunded_total,order_currency,customer_id,billing_email
11,11,2024-01-05 10:00:00,2024-01-05 10:00:00,wc-completed,30,0,USD,7,a@example.com
12,12,2024-01-09 10:00:00,2024-01-09 10:00:00,processing,40,5,USD,7,a@example.com
13,13,2024-01-10 10:00:00,,on-hold,50,0,USD,7,a@example.com
14,14,2024-01-11 10:00:00,,cancelled,60,0,USD,8,b@example.com
15,15,2024-01-12 10:00:00,2024-01-12 10:00:00,completed,70,0,USD,0,c@example.com""",
        {"7": [30, 35]},
    ),
    "woocommerce by item": (
        """Order Number,Order Status,Order Date,Email (Billing),Order Refund Amount,Order Total Amount,SKU,Item Cost
11,Completed,2024-01-05 10:00,a@example.com,4,34,x,10
11,Completed,2024-01-05 10:00,a@example.com,4,34,y,20
12,Pending payment,2024-01-06 10:00,a@example.com,0,9,x,9""",
        {"a@example.com": [30]},
    ),
    "woocommerce analytics": (
        """Date,Order #,N. Revenue (formatted),Status,Customer,Customer type,Items sold,Net Sales
2024-01-05 10:00:00,11,$30.00,completed,A,new,2,30
2024-01-08 10:00:00,12,$20.00,refunded,A,returning,1,20
2024-01-09 10:00:00,12,-$20.00,refunded,A,returning,-1,-20""",
        {"A": [30]},
    ),
    "square": (
        """Date,Time,Gross Sales,Net Sales,Partial Refunds,Total Collected,Net Total,Transaction ID,Payment ID,\
Event Type,Customer ID,Customer Name,Transaction Status
2024-03-01,12:01:02,$40.00,$40.00,$0.00,$43.20,$42.00,t1,p1,Payment,C1,A,Complete
2024-03-01,13:00:00,$0.00,$0.00,-$5.00,-$5.00,-$4.90,t1,p1,Refund,C1,A,Complete
2024-03-02,12:00:00,$10.00,$10.00,$0.00,$10.80,$10.50,t2,p2,Payment,C1,A,Voided
2024-03-03,12:00:00,$12.00,$12.00,$0.00,$12.90,$12.50,t3,p3,Payment,,,Complete
2024-03-04,12:00:00,$15.00,$15.00,$0.00,$16.20,$15.80,t4,p4,Payment,C1,A,Complete""",
        {"C1": [35, 15]},
    ),
    "lines that add up": (
        LINES + "1,a,2024-01-01,x,10\n1,a,2024-01-01,y,20\n2,a,2024-01-09,x,10\n2,a,2024-01-09,x,10\n",
        {"a": [30, 20]},
    ),
    "lines in two exports": (
        LINES + "0,b,2023-12-30,x,7\n" + "1,a,2024-01-01,x,10\n1,a,2024-01-01,y,20\n2,a,2024-01-09,x,5\n" * 2,
        {"a": [30, 5], "b": [7]},
    ),
    "equal lines that are quantity times price": (
        "invoice,customer,date,sku,qty,price,total\n1,a,2024-01-01,x,2,5,10\n1,a,2024-01-01,y,1,10,10\n",
        {"a": [20]},
    ),
    "one cancelled line": (
        "order_id,customer,date,sku,amount,status\n1,a,2024-01-01,x,10,shipped\n1,a,2024-01-01,y,20,cancelled\n",
        {"a": [10]},
    ),
    "an order's refund on each of its lines": (
        "order_id,customer,date,amount,refund_amount\n1,a,2024-01-01,10,6\n1,a,2024-01-01,20,6\n",
        {"a": [24]},
    ),
    "instalments under one order id": (
        "order_id,customer,date,total\n1,a,2024-01-01,10\n1,a,2024-02-01,10\n1,a,2024-02-01,10\n",
        {"a": [10, 10]},
    ),
    "rows with no order id": (
        "order_id,customer,date,total\n1,a,2024-01-01,10\n1,a,2024-01-01,10\n,b,2024-01-02,5\n,b,2024-01-02,5\n",
        {"a": [10], "b": [10]},
    ),
    "refunds on rows of their own": (
        """customer,date,amount,status,type
a,2024-01-01,50,paid,sale
a,2024-01-01,-10,refunded,sale
a,2024-01-01,5,paid,refund""",
        {"a": [35]},
    ),
    "a flag for refunds": ("customer,date,amount,refunded\na,2024-01-01,50,0\na,2024-01-05,40,1\n", {"a": [50]}),
    "an amount that is net already": ("customer,date,net_sales,refunds\na,2024-01-01,40,10\n", {"a": [40]}),
    "a mistyped refund": ("customer,date,total,refund\na,2024-01-01,40,0\na,2024-01-05,45,45000\n", {"a": [40]}),
}


def frame(text):
    return pd.read_csv(io.StringIO(text))


def amounts(log, **options):
    """Each customer's first amount, and then the mean of the others once for each."""
    table = nw.from_native(clv.summarize(log, **options)).lazy().collect().rows(named=True)
    assert not any(row["refunds"] for row in table)
    return {
        str(row["customer_id"]): [row["first_amount"], *[row["monetary_value"]] * row["frequency"]] for row in table
    }


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "orders.csv").write_text(text)
        return tmp_path / "orders.csv"

    return save


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_in_a_frame(engine, name):
    text, expected = EXPORTS[name]
    assert amounts(engine(frame(text))) == expected


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_in_a_file(saved, name, lazy):
    text, expected = EXPORTS[name]
    assert amounts(clv.read_log(saved(text), lazy=lazy)) == expected


@pytest.mark.parametrize("name", ["stripe's api", "shopify with bare further lines", "lines in two exports"])
def test_an_export_in_spark(spark, name):
    text, expected = EXPORTS[name]
    assert amounts(spark.createDataFrame(pa.table(frame(text)))) == expected


def test_exports_joined_with_their_headers_count_units_once(saved):
    assert clv.read_log(saved(SHOPIFY * 2))[["amount", "quantity"]].to_numpy().tolist() == [[55, 3], [25, 1]]


def test_the_account_adds_up_to_the_rows_read():
    orders = orders_of(frame(SHOPIFY + "#1004,a@example.com,paid,,5,2025-04-02,1,5,0\n#1005,,paid,,9,2025-04-02,1,9,0"))
    with recorded() as said:
        tell_account(orders, orders.last_day)
    assert said == [
        "Read 6 rows: 1 with no customer in 'Email' (guest orders); 1 refunded in full; 1 with an order that is "
        "counted on another row; 1 merged with another of the same customer and day; 2 purchases. The total amount, "
        "net of refunds, is 85.00."
    ]


def test_an_unknown_status_is_refused_by_name(engine):
    log = engine(frame("customer,date,amount,status\na,2024-01-01,5,Paid\nb,2024-01-02,7,Held\nc,2024-01-03,9,Gift"))
    with pytest.raises(ValueError, match=r"'status' has 'Gift', 'Held'.* 2 rows.*sales="):
        clv.summarize(log)
    assert amounts(log, sales=["paid", "gift"]) == {"a": [5], "c": [9]}
    assert len(amounts(log, status=False)) == 3


def test_a_shop_whose_orders_are_mostly_pending_must_say_whether_they_count():
    log = pd.DataFrame({"customer": range(40), "date": "2024-01-01", "status": ["paid"] * 10 + ["pending"] * 30})
    with pytest.raises(ValueError, match=r"'pending'.*sales="):
        clv.summarize(log)
    assert len(clv.summarize(log, sales=["paid", "pending"])) == 40


def test_equal_amounts_on_different_lines_are_refused_until_explained(engine):
    log = engine(frame(LINES + "1,a,2024-01-01,x,10\n1,a,2024-01-01,y,10\n"))
    with pytest.raises(ValueError, match="amount_per="):
        clv.summarize(log)
    assert (amounts(log, amount_per="order"), amounts(log, amount_per="line")) == ({"a": [10]}, {"a": [20]})


def test_an_order_with_no_total_on_any_line_is_refused_with_its_rows():
    with pytest.raises(ValueError, match=r"'Total' is blank .* 2 rows \(row 0 of customer a@example.com: blank, 1 "):
        clv.summarize(frame(SHOPIFY.replace("55.00", "")))


@pytest.mark.parametrize(
    "text", [TWO_CURRENCIES, "customer_id,date,amount\na,2024-01-01,$10\na,2024-01-09,20 USD\nb,2024-01-02,¥3000\n"]
)
def test_several_currencies_need_rates_or_a_choice(engine, text):
    log = engine(frame(text))
    with pytest.raises(ValueError, match=r"JPY \(1 row\), USD \(2 rows\).*rates=.*only_currency="):
        clv.summarize(log)
    with pytest.raises(ValueError, match="no rate for USD"):
        clv.summarize(log, rates={"JPY": 0.01})
    assert amounts(log, rates={"usd": 1, "JPY": 0.01}) == {"a": [10, 20], "b": [30]}
    assert amounts(log, only_currency="USD") == {"a": [10, 20]}


def test_a_kept_currency_is_not_converted_twice():
    with pytest.raises(ValueError, match="twice"):
        clv.summarize(frame(TWO_CURRENCIES), rates={"USD": 1, "JPY": 0.01}, keep="currency")


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="staus= is not an option"):
        clv.summarize(frame(STRIPE), staus="Status")


def customers(ids, engine=lambda table: table, **options):
    log = pd.DataFrame({"customer_id": ids, "date": "2024-01-01"})
    return sorted(nw.from_native(clv.summarize(engine(log), **options)).lazy().collect()["customer_id"].to_list())


def test_one_person_is_one_customer(engine):
    ids = ["1001", "1001.0", " 1001", "Ab", "ab", "X@Example.com", "x@example.com ", "A\u00a0B", "A B", "NA", "0"]
    assert customers(ids, engine) == ["0", "1001", "A B", "Ab", "NA", "ab", "x@example.com"]


def test_guests_are_nobody(engine):
    ids = ["a", "Guest", "NULL", "n/a", "(blank)", "-", "Walk-in Customer", None]
    assert customers(ids, engine) == ["a"]
    assert customers(["a", "Guest", "till"], engine, guests="till") == ["Guest", "a"]


@pytest.mark.parametrize("kind", [int, str, float])
def test_zero_is_a_guest_only_if_it_is_far_too_busy(engine, kind):
    others = [kind(number) for number in range(1, 21) for _ in range(8)]
    assert len(customers([kind(0)] * 12 + others, engine)) == 21
    assert len(customers([kind(0)] * 40 + others, engine)) == 20
    assert len(customers([kind(0)] * 40 + others, engine, guests=False)) == 21


LONG_IDS = [1234567890123456789, 1234567890123456790]


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series([*LONG_IDS, None], dtype=object),
        pd.Series([*LONG_IDS, np.nan], dtype=object),
        pd.Series([*LONG_IDS, None], dtype="Int64"),
        pd.Categorical.from_codes([0, 1, -1], LONG_IDS),
        pd.Series([*map(decimal.Decimal, LONG_IDS), None]),
    ],
)
def test_long_ids_never_pass_through_a_float(ids):
    assert list(map(int, customers(ids))) == LONG_IDS


@pytest.mark.parametrize("ids", [[1.2345678901234568e18, 1.0], ["1.23457E+18", "7"]])
def test_ids_that_have_been_rounded_are_refused(engine, ids):
    with pytest.raises(ValueError, match=r"lost (their|its) last digits"):
        customers(ids, engine)


@pytest.mark.parametrize("convert", [lambda table: table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)])
def test_arrow_views_and_uuids_are_ids(convert):
    names = [uuid.UUID(int=1), uuid.UUID(int=2)]
    for ids in (pa.array(map(str, names), pa.string_view()), pa.array([name.bytes for name in names], pa.uuid())):
        table = convert(pa.table({"customer_id": ids, "date": pa.array(["2024-01-01"] * 2, pa.string_view())}))
        assert nw.from_native(clv.summarize(table))["customer_id"].to_list() == list(map(str, names))


@pytest.mark.parametrize("spell", [int, str, lambda seconds: seconds * 1000])
def test_unix_times_are_days_in_utc(engine, collected, spell):
    log = pd.DataFrame({"customer": "a", "created": [spell(1736121599), spell(1736121600)]})
    table = collected(clv.summarize(engine(log), unit="day"))
    assert table.loc[0, ["first_date", "recency"]].tolist() == [pd.Timestamp("2025-01-05"), 1]


def test_a_lazy_log_of_lines_is_worked_out_once_and_leaves_only_its_orders_and_customers():
    connection = duckdb.connect()
    connection.from_arrow(pa.table(frame(EXPORTS["shopify with bare further lines"][0]))).create("export")
    table = clv.summarize(connection.table("export"))
    connection.execute("DROP TABLE export")
    assert table.select("customer_id", "first_amount").fetchall() == [("a@example.com", 18)]
    assert connection.sql("SELECT count(*) FROM duckdb_tables()").fetchall() == [(2,)]
