"""CHARM's compiled code. Start at `depth_first_search.py`, whose loop is the paper's Figure 5.

Terms that all modules use:

- A *class* [P] is a prefix itemset P and its *extensions*, the items that are frequent with P.
- A *node* is one extension X of a class. *Expanding* it gives the child class [PX].
- A *perfect extension* of a node is an item that occurs in all its transactions.
- The *pre-set* of a class is the items that were enumerated before it on its path, and the
  *post-set* is its extensions that are not yet expanded. Both terms are from DCI-Closed.
- A class is mined in a *projected database*, in which an item is a *column*, and a transaction is
  one or more *rows* whose weights are powers of two.
- A *code* is an item as it appears in the output.
- *Cycles* are estimates of processor cycles. They affect time slices and speed, never the result.
"""
