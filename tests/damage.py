import copy

from hypothesis import strategies as st

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@st.composite
def damaged(draw, original):
    """A JSON value with one part, at any depth, replaced by anything."""
    value = holder = copy.deepcopy(original)
    while True:
        key = draw(st.sampled_from(list(holder) if type(holder) is dict else range(len(holder))))
        has_parts = isinstance(holder[key], dict | list) and holder[key]
        if not has_parts or draw(st.integers(0, 4)) == 4:
            holder[key] = draw(ANY_JSON)
            return value
        holder = holder[key]
