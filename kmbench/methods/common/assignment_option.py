"""The `assignment` parameter: how Lloyd's iteration finds the nearest centres."""

from typing import Literal

from kmbench.core.problem import Problem
from kmbench.engine.kdtree import Tree, build_tree

Assignment = Literal["bounds", "kdtree", "plain"]


def tree_for(problem: Problem, assignment: Assignment) -> Tree | None:
    """Return the `tree` argument of `lloyd`. A tree of one leaf computes every distance."""
    if assignment == "bounds":
        return None
    if assignment == "plain":
        return build_tree(problem.coords, leaf_size=problem.n)
    return problem.tree
