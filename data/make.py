"""Write the example files of this directory: `python data/make.py`."""

from pathlib import Path

from bitmine import datasets

AUTHORS = {"A": "Austen", "C": "Christie", "D": "Doyle", "T": "Twain", "W": "Wodehouse"}
N_BASKETS = 2000


def format_bookstore() -> str:
    numbers = {letter: str(number) for number, letter in enumerate(AUTHORS, 1)}
    names = [f"@ITEM={numbers[letter]}={author}" for letter, author in AUTHORS.items()]
    baskets = [" ".join(map(numbers.get, basket)) for basket in datasets.charm_example()]
    return "\n".join(["@CONVERTED_FROM_TEXT", *names, *baskets, ""])


def generate_example_files() -> dict[str, str]:
    """The text of each file, by name."""
    baskets = datasets.synthetic_baskets(N_BASKETS)
    order_lines = datasets.synthetic_order_lines(N_BASKETS)
    return {
        "bookstore.txt": format_bookstore(),
        "synthetic_baskets.csv": "".join(",".join(basket) + "\n" for basket in baskets),
        "synthetic_order_lines.csv": order_lines.to_csv(index=False, lineterminator="\n"),
        "tic_tac_toe.csv": datasets.tic_tac_toe().to_csv(index=False, lineterminator="\n"),
    }


if __name__ == "__main__":
    for name, text in generate_example_files().items():
        (Path(__file__).parent / name).write_text(text, "utf-8", newline="\n")
