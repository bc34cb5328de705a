import numpy as np
import pytest

from fedsim.core.errors import InputError
from fedsim.network.link import Link

ROW = {
    "exchanges": 200,
    "samples": 4_000_000,
    "slowest_uplink_bytes": 250_000,
    "slowest_downlink_bytes": 2_500_000,
    "uplink_bytes": 1_000_000,
    "downlink_bytes": 10_000_000,
}


@pytest.mark.parametrize(
    ("link", "seconds"),
    [
        ("mobile", 6 + 1 + 2),
        ("mobile(latency=0)", 1 + 2),
        ("link(up=1, down=20, latency=5, compute=3)", 1 + 2 + 1 + 3),
        # The server's link is the slower downwards only.
        ("link(up=1, down=20, latency=0, server=8)", 2 + 10),
    ],
)
def test_by_hand(link, seconds):
    assert Link.create(link).seconds(ROW, 4) == pytest.approx(seconds)
    columns = {name: np.array([0, value]) for name, value in ROW.items()}
    assert Link.create(link).seconds(columns, 4) == pytest.approx([0, seconds])


@pytest.mark.parametrize(
    ("link", "message"),
    [("moble", "Did you mean 'mobile'"), ("link(up=1, down=1)", "'latency' is missing"), ("mobile(up=0)", "up")],
)
def test_bad_links(link, message):
    with pytest.raises(InputError, match=message):
        Link.create(link)


def test_a_round_computes_for_as_long_as_its_slowest_worker():
    # 100 rounds in which 20 of 100,000 workers take 50 samples each.
    row = dict.fromkeys(ROW, 0) | {"samples": 100 * 20 * 50, "slowest_samples": 100 * 50}
    assert Link.create("link(up=1, down=1, latency=0, compute=1000)").seconds(row, 100_000) == pytest.approx(5)
