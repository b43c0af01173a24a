"""The dominator tree of a region, by the method of Cooper, Harvey and Kennedy.

xDSL's own keeps a set for each block, and so takes minutes on a few thousand of them.
"""

from collections.abc import Iterator
from functools import reduce

from xdsl.ir import Block


def _successors(block: Block) -> Iterator[Block]:
    return iter(() if block.last_op is None else block.last_op.successors)


def _postorder(entry: Block) -> dict[Block, int]:
    order: dict[Block, int] = {}
    seen = {entry}
    path = [(entry, _successors(entry))]
    while path:
        successors = path[-1][1]
        if (unseen := next((each for each in successors if each not in seen), None)) is None:
            order[path.pop()[0]] = len(order)
        else:
            seen.add(unseen)
            path.append((unseen, _successors(unseen)))
    return order


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """The blocks that each reachable block dominates immediately."""
    order = _postorder(entry)
    parents = {entry: entry}
    blocks = list(reversed(order))[1:]

    def common_dominator(a: Block, b: Block) -> Block:
        while a is not b:
            a, b = (parents[a], b) if order[a] < order[b] else (a, parents[b])
        return a

    is_settled = False
    while not is_settled:
        is_settled = True
        for block in blocks:
            known = sorted(filter(parents.__contains__, block.predecessors()), key=order.__getitem__)
            parent = reduce(common_dominator, known)
            is_settled &= parents.get(block) is parent
            parents[block] = parent
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for block in blocks:
        tree[parents[block]].append(block)
    return tree
