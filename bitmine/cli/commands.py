"""The subcommands. A mining subcommand is one entry of `MINING_COMMANDS`."""

import argparse
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

import bitmine
from bitmine.algorithms import AClose, HashClose
from bitmine.cli import flags, output
from bitmine.cli.tables import read_table
from bitmine.cli.warmup import compile_kernels
from bitmine.io.readers.options import match_name
from bitmine.itemsets import as_itemset_array

_ITEM_ARGUMENTS = ("include", "exclude", "consequent", "antecedent")
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _read_transactions(path: Path, **arguments: Any) -> bitmine.Transactions:
    if "bins" in arguments:
        bins = dict(arguments["bins"])
        if None in bins and len(bins) > 1:
            raise ValueError("--bins takes one number for all columns, or COLUMN=BINS for each")
        arguments["bins"] = bins.get(None, bins)
    taxonomy_path = arguments.pop("taxonomy", None)
    if conditions := arguments.pop("where", None):
        if "item" not in arguments:
            raise ValueError("--where selects by the columns of a long table, so it needs --item")
        arguments["attributes"] = [*arguments.get("attributes", ()), *(c[0] for c in conditions)]
    transactions = bitmine.read_transactions(path, **arguments)
    if conditions:
        transactions = _select_transactions(transactions, conditions)
    if taxonomy_path is None:
        return transactions
    # A header line is harmless: it gives the parent of an item that the data lacks.
    table = pd.read_csv(taxonomy_path, header=None, dtype=str, keep_default_na=False)
    if table.shape[1] != 2:
        raise ValueError(f"--taxonomy needs two columns, item and parent, not {table.shape[1]}")
    labels_by_text = {str(label): label for label in transactions.items.tolist()}
    items, parents = ([labels_by_text.get(x.strip(), x) for x in table[i]] for i in range(2))
    return transactions.add_taxonomy(pd.Series(parents, pd.Index(items, dtype=object), object))


def _select_transactions(
    transactions: bitmine.Transactions, conditions: list[tuple[str, str, str]]
) -> bitmine.Transactions:
    """Apply `--where`. All conditions must hold, except that any `=` on one column suffices."""
    attributes = transactions.attributes.reset_index(drop=True)
    masks: dict[str | int, list[np.ndarray]] = defaultdict(list)
    for index, (reference, symbol, text) in enumerate(conditions):
        position = match_name(reference, attributes.columns.tolist())
        if position is None:
            raise ValueError(f"--where needs the name of a column, not {reference!r}")
        column = attributes.iloc[:, position].dropna().infer_objects()
        value: Any = text
        try:
            if column.dtype.kind in "iuf":
                value = pd.to_numeric(text)
            elif column.dtype.kind == "M":
                value = pd.Timestamp(text, tz=pd.Timestamp(column.iloc[0]).tz)
            else:
                column = column.astype("str")
        except ValueError:
            raise ValueError(f"--where cannot compare column {reference!r} with {text!r}") from None
        if symbol[0] in "<>" and value is text and not column.str.match(r"\d{4}-").all():
            raise ValueError(f"--where {symbol} needs numbers or ISO dates in column {reference!r}")
        if symbol in ("=", "!=") and not (column == value).any():
            examples = ", ".join(map(str, column.unique()[:5]))
            raise ValueError(f"column {reference!r} has no value {text!r}. It has {examples}")
        mask = _COMPARISONS[symbol](column, value).reindex(attributes.index, fill_value=False)
        masks[reference if symbol == "=" else index].append(mask.to_numpy(bool))
    return transactions.select_rows(np.all([np.any(m, axis=0) for m in masks.values()], axis=0))


def _read_subgroup_data(path: Path, **arguments: Any) -> pd.DataFrame | bitmine.Transactions:
    """Return a table, unless the flags describe baskets or a long table."""
    layout = arguments.pop("layout", "long" if "item" in arguments else "categorical")
    if layout == "categorical":
        return read_table(path, **arguments)
    return _read_transactions(path, layout=layout, **arguments)


class MiningCommand(NamedTuple):
    """Runs `bitmine.<function_name>(read(FILE, **reading flags), **other flags)`."""

    summary: str
    function_name: str
    result_name: str  # In the singular.
    query_flags: flags.FlagGroup
    read: Callable[..., Any] = _read_transactions
    reading_flags: flags.FlagGroup = flags.READING
    fixed_arguments: tuple[tuple[str, Any], ...] = ()


MINING_COMMANDS = {
    "closed": MiningCommand(
        "itemsets that have no superset with the same count",
        "closed_itemsets",
        "closed itemset",
        flags.SEARCH | flags.ITEMSETS | flags.RANKING,
    ),
    "frequent": MiningCommand(
        "all itemsets that reach the threshold",
        "frequent_itemsets",
        "frequent itemset",
        flags.SEARCH | flags.ITEMSETS | flags.RANKING,
    ),
    "maximal": MiningCommand(
        "frequent itemsets that have no frequent superset",
        "maximal_itemsets",
        "maximal itemset",
        flags.SEARCH | flags.ITEMSETS,
    ),
    "generators": MiningCommand(
        "itemsets that have no subset with the same count, and their closures",
        "generators",
        "generator",
        flags.SEARCH | flags.ITEMSETS,
    ),
    "rules": MiningCommand(
        "association rules", "association_rules", "rule", flags.SEARCH | flags.RULES
    ),
    "negative-pairs": MiningCommand(
        "pairs of frequent items that occur together less often than by chance",
        "find_negative_pairs",
        "negative pair",
        flags.NEGATIVE_PAIRS,
    ),
    "subgroups": MiningCommand(
        "conjunctions of conditions on whose rows a target is unusually high or low",
        "find_subgroups",
        "subgroup",
        flags.SUBGROUPS,
        _read_subgroup_data,
        {name: flag for name, flag in flags.READING.items() if name != "bins"},
    ),
    "compare": MiningCommand(
        "itemsets that are more frequent in a group than in the other transactions",
        "compare_groups",
        "group difference",
        flags.COMPARISON,
    ),
    "values": MiningCommand(
        "closed itemsets by the sum of the --value column, such as revenue",
        "closed_itemsets",
        "closed itemset",
        flags.SEARCH | flags.ITEMSETS,
        fixed_arguments=(("by", "value"),),
    ),
    "sequences": MiningCommand(
        "sequential patterns",
        "find_sequential_patterns",
        "sequential pattern",
        flags.SEQUENCE_SEARCH | flags.SEQUENTIAL_PATTERNS,
        bitmine.read_sequences,
        flags.SEQUENCE_READING,
    ),
    "sequential-rules": MiningCommand(
        "what follows a sequential pattern",
        "find_sequential_rules",
        "sequential rule",
        flags.SEQUENCE_SEARCH | {"min_confidence": flags.RULES["min_confidence"]},
        bitmine.read_sequences,
        flags.SEQUENCE_READING,
    ),
}


class _OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bitmine: error: {message}; see '{self.prog} --help'\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _OneLineErrorParser("bitmine", description="Find itemsets and rules in a file.")
    parser.add_argument("--version", action="version", version=f"bitmine {bitmine.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_file_command(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"Show {summary}.",
            usage="%(prog)s FILE [options]",
            prog=f"bitmine {name}",
            argument_default=argparse.SUPPRESS,
        )
        subparser.add_argument("file", metavar="FILE", type=Path, help="the data to read")
        return subparser

    for name, command in MINING_COMMANDS.items():
        subparser = add_file_command(name, command.summary)
        flags.add_output_flags(subparser)
        flags.add_flag_group(subparser, "what to find", command.query_flags)
        flags.add_flag_group(subparser, "limits", flags.LIMITS)
        flags.add_flag_group(subparser, "how to read FILE", command.reading_flags)
    subparser = add_file_command("info", "how a file is read: its size and most common items")
    flags.add_flag_group(subparser, "how to read FILE", flags.READING)
    subparsers.add_parser("compile", help="fill the kernel cache, as for a container image")
    return parser


def run_command(arguments: dict[str, Any]) -> None:
    match name := arguments.pop("command"):
        case "compile":
            compile_kernels()
        case "info":
            output.show_info(_read_transactions(arguments.pop("file"), **arguments))
        case _:
            _run_mining_command(MINING_COMMANDS[name], arguments)


def _run_mining_command(command: MiningCommand, arguments: dict[str, Any]) -> None:
    input_path = arguments.pop("file")
    output_path, output_format = arguments.pop("output", None), arguments.pop("format", None)
    reading = {name: arguments.pop(name) for name in command.reading_flags if name in arguments}
    if output_path is not None:
        output.validate_output(output_path, input_path)  # Before a long search.
    arguments.update(command.fixed_arguments)
    if command.function_name == "compare_groups" and "item" in reading:
        reading["attributes"] = [*reading.get("attributes", ()), arguments["by"]]
    if arguments.pop("device", "cpu") == "cuda":
        arguments["algorithm"] = _create_cuda_algorithm(arguments.get("algorithm", "auto"))
    if arguments.pop("saved", False):
        data = bitmine.load(input_path)
        labels = as_itemset_array(data.get("itemsets", [])).labels
    else:
        data = command.read(input_path, **reading)
        labels = data.columns if isinstance(data, pd.DataFrame) else data.items
    for name in arguments.keys() & _ITEM_ARGUMENTS:
        arguments[name] = _parse_labels(arguments[name], labels)
    if "target" in arguments:
        labels_by_text = {str(label): label for label in labels.tolist()}
        arguments["target"] = labels_by_text.get(arguments["target"], arguments["target"])
    should_deduplicate = arguments.pop("deduplicate", False)
    result = getattr(bitmine, command.function_name)(data, **arguments)
    if should_deduplicate:
        result = bitmine.deduplicate_rules(result)
    if output_path is None:
        output.show_result(result, command.result_name, output_format)
    else:
        output.write_result(result, command.result_name, output_path)


def _create_cuda_algorithm(name: str) -> AClose | HashClose:
    if name == "charm":
        raise ValueError("--device cuda needs --algorithm a-close or hash-close, not charm")
    return AClose(device="cuda") if name == "a-close" else HashClose(device="cuda")


def _parse_labels(words: list[str], labels: pd.Index) -> list[Hashable]:
    """Return the labels that print as `words`, so that "7" finds the item 7.

    A word that is neither a label nor the column of `column=value` labels is split at commas.
    """
    labels_by_text = {str(label): label for label in labels.tolist()}
    names = []
    for word in words:
        is_known = word in labels_by_text or any(t.startswith(f"{word}=") for t in labels_by_text)
        names += [word] if is_known else [name.strip() for name in word.split(",")]
    return [labels_by_text.get(name, name) for name in names]
