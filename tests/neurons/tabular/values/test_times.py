import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurons
from neurons.tabular.values import Column, canonical

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
EPOCH = dt.datetime(1970, 1, 1)


def values(cells, role="date", order=None):
    (batch,) = neurons.Source(pa.table({"x": cells})).batches()
    return canonical(batch, Column("x", role, date_order=order)).tolist()


@quick
@given(st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2060, 1, 1)))
def test_a_moment_has_one_value(moment):
    moment = moment.replace(microsecond=0)
    expected = [(moment - EPOCH) / dt.timedelta(days=1)]
    for unit in ("s", "ms", "us", "ns"):
        for zone in (None, "Asia/Seoul"):
            assert values(pa.array([moment], pa.timestamp(unit)).cast(pa.timestamp(unit, zone))) == expected
    abroad = moment.replace(tzinfo=dt.UTC).astimezone(dt.timezone(-dt.timedelta(hours=3, minutes=30)))
    for order, form in [
        (None, "%Y-%m-%d %H:%M:%S"),
        (None, "%Y-%m-%dT%H:%M:%S.000000000Z"),
        (None, "%Y/%m/%d %I:%M:%S %p"),
        (None, "%Y年%m月%d日 %H:%M:%S"),
        (None, "%a, %d %b %Y %H:%M:%S GMT"),
        (None, "%B %d, %Y %H:%M:%S"),
        ("dmy", "%d.%m.%Y %H:%M:%S"),
        ("mdy", "%m/%d/%y %I:%M:%S %p"),
        ("ymd", "%y-%m-%d %H:%M:%S"),
    ]:
        assert values([moment.strftime(form)], order=order) == expected, form
    assert values([abroad.isoformat()]) == values([abroad.strftime("%d-%b-%Y %H:%M:%S %z")]) == expected


@quick
@given(st.timedeltas(dt.timedelta(days=-900), dt.timedelta(days=900)))
def test_a_duration_has_one_value(length):
    for cells in ([length], pa.array([length], pa.duration("ns")), [str(length)], [str(pd.Timedelta(length))]):
        assert values(cells, "duration") == [length.total_seconds()]


def test_times_of_day():
    texts = ["00:30", "12:30 AM", "12:30:00 pm", "1:30 PM", None]
    typed = pa.array([dt.time(0, 30), dt.time(0, 30), dt.time(12, 30), dt.time(13, 30), None], pa.time32("s"))
    for cells in (texts, typed):
        np.testing.assert_array_equal(values(cells, "time"), [1800, 1800, 45000, 48600, np.nan])


def train(cells, **options):
    table = pa.table({"x": cells, "y": np.arange(len(cells)) % 2})
    return neurons.train(table, options=neurons.ReadOptions(**options), test_size=0).model


@pytest.mark.parametrize(
    ("cells", "order"),
    [(["01/02/2024", "13/02/2024"], "dmy"), (["01/02/24", "02/13/24"], "mdy"), (["01/01/2024", "02/02/2024"], None)],
)
def test_the_column_shows_the_order_of_day_and_month(cells, order):
    assert train(cells).encoding.schema == [Column("x", "date", date_order=order)]


def test_an_open_order_is_asked_for_and_then_kept():
    with pytest.raises(neurons.InputError, match=r"column 'x'.*--date-order dmy or --date-order mdy"):
        train(["01/02/2024", "03/04/2024"])
    model = train(["01/02/2024", "03/04/2024"], date_order="mdy")
    np.testing.assert_array_equal(model.predict_proba({"x": "05/06/2024"}), model.predict_proba({"x": "2024-05-06"}))
    with pytest.raises(neurons.InputError, match=r"'31/01/2024'.*--date-order"):
        model.predict({"x": "31/01/2024"})


def test_a_day_that_does_not_exist_is_named():
    with pytest.raises(neurons.InputError, match="row 21: column 'x' holds dates, but '2023-02-29'"):
        train(["2023-02-28"] * 20 + ["2023-02-29"])


@pytest.mark.parametrize(
    "rule",
    [
        lambda when: when.year > 2021,
        lambda when: when.day_of_week.isin([0, 2]),
        lambda when: when.month.isin([12, 1, 2]),
        lambda when: (when.hour > 20) | (when.hour < 5),
    ],
    ids=["trend", "week", "year", "day"],
)
def test_the_trend_and_the_cycles_are_learnt(rule):
    when = pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).integers(1.26e8, size=2000), "s")
    assert neurons.train(pd.DataFrame({"when": when, "y": rule(when)})).test.accuracy > 0.97


def test_weekdays_are_named_rightly_and_a_cycle_needs_its_span():
    model = train(pd.date_range("2024-01-01", periods=30))
    (X,) = model.encode({"x": "2024-07-04"})
    features = dict(zip(model.encoding.feature_names(), X[0], strict=True))
    assert [name for name, value in features.items() if value == 1] == ["x is a Thursday"]
    assert not any("a year" in name for name in features)
