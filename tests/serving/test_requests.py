import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from clicklift.data.values import as_id
from clicklift.serving.requests import Id

WHOLE = st.integers(-(2**52), 2**52)


@given(st.text("07.- a\t\u3000é", max_size=5) | WHOLE | WHOLE.map(float) | st.booleans())
def test_an_id_in_a_request_is_the_id_in_a_log(value):
    assert TypeAdapter(Id).validate_python(value) == as_id(pl.Series([value]))[0]
