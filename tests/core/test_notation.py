import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.core.errors import InputError
from fedsim.core.notation import Call, as_call, parse, spell

names = st.sampled_from(["top_k", "values", "k", "sign", "x1"])
leaves = st.one_of(names, st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False))
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.builds(Call, names, st.dictionaries(names, inner, min_size=1, max_size=3)),
        st.builds(Call, st.just("per_worker"), items=st.lists(inner, max_size=3)),
    ),
    max_leaves=8,
)


@given(values)
def test_what_is_spelt_parses_back(value):
    assert parse(spell(value)) == value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" top_k( k = 30 , ) ", Call("top_k", {"k": 30})),
        ("rand_k(shared=True)", Call("rand_k", {"shared": True})),
        ("my dir (old)/own.py:Mine(k=2)", Call("my dir (old)/own.py:Mine", {"k": 2})),
        ("top_k(k=2, values=lib/own.py:Mine)", Call("top_k", {"k": 2, "values": "lib/own.py:Mine"})),
        ("per_worker([own.py:A, float32])", Call("per_worker", items=["own.py:A", "float32"])),
    ],
)
def test_text_as_people_type_it(text, expected):
    assert as_call(text) == expected


@pytest.mark.parametrize(
    "text",
    ["top_k(30)", "top_k(k=30", "top_k(k=1+1)", "os.system(x=1)", "top_k(k=1, k=2)", "f(**x)", "", "(" * 5000],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused_and_not_evaluated(text):
    with pytest.raises(InputError, match="cannot read"):
        parse(text)
