"""Results of every kind, with unusual values and labels."""

import numpy as np
import pandas as pd

import bitmine as bm
from bitmine import compat

MARKUP_LABELS = [
    "</script><script>window.isInjected=true</script>",
    '<img src="x" onerror="window.isInjected=true">',
    "$5 or $6",
    "<!--<script>",
    "&amp; {data}",
]
MARKUP_BASKETS = [MARKUP_LABELS[:3], MARKUP_LABELS[:3], MARKUP_LABELS[:1], MARKUP_LABELS[3:]] * 2


def mine_rules():
    onehot = bm.datasets.synthetic_onehot(2000)
    return bm.association_rules(onehot, 0.02, min_confidence=0.3, kind="all")


def build_irregular_frame():
    random = np.random.default_rng(0)
    itemsets = [set(random.choice(["tea", "Steak", "a,b", "7"], 2).tolist()) for _ in range(58)]
    return pd.DataFrame(
        {
            "itemsets": [*itemsets, set(), None],
            "score": random.choice([-1.5, 0, 2, np.nan, np.inf, -np.inf], 60),
            "p_value": random.choice([0, 1e-200, 1e-5, 1], 60),
            "constant": 1,
            "nullable": pd.array(random.choice([1, 2, None], 60), "Int64"),
            "note": random.choice(["b", "a", 3, None], 60),
            "is_new": random.random(60) < 0.5,
        },
        index=[f"secret {row}" for row in range(60)],
    )


def mine_with_compat():
    frequent = compat.apriori(bm.datasets.synthetic_onehot(500), 0.08, use_colnames=True)
    return compat.association_rules(frequent, min_threshold=0.3)


def generate_sequences():
    random = np.random.default_rng(0)
    return [
        [set(random.choice(["tea", "jam", "egg"], 2).tolist()) for _ in range(length)]
        for length in random.integers(1, 5, 40)
    ]


def generate_customers():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": random.integers(18, 80, 300), "area": random.choice([*"abc"], 300)}
    )
    return frame.assign(left=random.random(300) < 0.2 + 0.5 * (frame["age"] < 30))


def generate_labeled_baskets():
    onehot = bm.datasets.synthetic_onehot(500)
    return onehot, np.where(onehot["flour"], "bakers", np.where(onehot["beer"], "fans", "others"))


RESULT_FACTORIES = {
    "sequences": lambda: bm.find_sequential_patterns(generate_sequences(), 0.2),
    "sequential rules": lambda: bm.find_sequential_rules(generate_sequences(), 0.2),
    "subgroups": lambda: bm.find_subgroups(generate_customers(), "left", selection="top"),
    "groups": lambda: bm.compare_groups(*generate_labeled_baskets(), min_support=0.1, alpha=None),
    "rules": mine_rules,
    "generators": lambda: bm.generators(bm.datasets.synthetic_onehot(500), 0.05),
    "irregular": build_irregular_frame,
    "compat": mine_with_compat,
    "empty": lambda: mine_rules().head(0),
    "no numbers": lambda: mine_rules()[["antecedents", "consequents"]],
}
