"""The conversion of every input to `Transactions`, and support counting on them."""

from bitmine.transactions.migration import register_released_modules
from bitmine.transactions.transactions import Transactions, as_transactions

register_released_modules()

__all__ = ["Transactions", "as_transactions"]
