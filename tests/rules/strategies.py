"""Small databases with the structure that rules depend on: implied, equal and constant items."""

from hypothesis import strategies as st

ITEMS = "abcdefg"
BASKETS = [list(basket) for basket in ["abc", "abc", "ab", "ad", "d"]]

item_lists = st.lists(st.sampled_from(ITEMS), unique=True)


@st.composite
def databases(draw):
    """Baskets in which every item occurs, and their weights."""
    baskets = [set(basket) for basket in draw(st.lists(item_lists, min_size=1, max_size=12))]
    for cause, effect in draw(st.lists(st.tuples(item_lists, st.sampled_from(ITEMS)), max_size=3)):
        baskets = [basket | {effect} if basket >= set(cause[:2]) else basket for basket in baskets]
    baskets[0] |= set(ITEMS).difference(*baskets)
    scale = draw(st.sampled_from([None, None, 1, 2**47]))
    weights = scale and [draw(st.integers(1, 4)) * scale + draw(st.integers(0, 1)) for _ in baskets]
    return [sorted(basket) for basket in baskets], weights


@st.composite
def constraints(draw):
    selected = draw(
        st.fixed_dictionaries(
            {},
            optional={
                "min_confidence": st.sampled_from([0.3, 0.5, 2 / 3, 0.75, 1.0]),
                "min_lift": st.sampled_from([0.8, 1, 1.25]),
                "max_lift": st.sampled_from([1.25, 2]),
                "consequent": item_lists.filter(bool),
                "antecedent": item_lists.filter(bool),
                "max_len": st.integers(2, 6),
                "by": st.sampled_from(["confidence", "lift", "count"]),
                "top_k": st.integers(1, 30),
            },
        )
    )
    named = selected.get("consequent", []) + selected.get("antecedent", [])
    return {**selected, "exclude": [item for item in draw(item_lists)[:1] if item not in named]}
