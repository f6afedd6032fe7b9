"""A fitted Functional Tree (Gama 2004): what it holds, what it predicts and how it prints."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Table = Mapping[str, NDArray[np.float64]]


def softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scores and probabilities have a row for each class."""
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


class Logistic(Struct, frozen=True):
    """A linear function for each class; the probabilities are their softmax."""

    bias: tuple[float, ...]
    weights: dict[str, tuple[float, ...]]
    """For each feature, its weight in each class's function."""

    def probabilities(self, table: Table, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        # A matrix product may round a row differently with the number of rows, and so with the tile.
        scores = np.repeat(np.array(self.bias)[:, None], len(rows), axis=1)
        for feature, weights in self.weights.items():
            scores += np.outer(weights, table[feature][rows])
        return softmax(scores)


class ClassLeaf(Struct, frozen=True, tag="class_leaf"):
    examples: int
    label: int


class ModelLeaf(Struct, frozen=True, tag="model_leaf"):
    examples: int
    model: Logistic


class FeatureSplit(Struct, frozen=True, tag="feature_split"):
    feature: str
    threshold: float
    at_most: "Node"
    above: "Node"


class ModelSplit(Struct, frozen=True, tag="model_split"):
    """Tests the probability that its own model gives to one class."""

    model: Logistic
    label: int
    threshold: float
    at_most: "Node"
    above: "Node"


Node = ClassLeaf | ModelLeaf | FeatureSplit | ModelSplit


class FunctionalTree(Struct, frozen=True):
    classes: tuple[str, ...]
    root: Node

    def nodes(self) -> Iterator[Node]:
        """In the order in which they print."""
        waiting = [self.root]
        while waiting:
            yield (node := waiting.pop())
            if isinstance(node, FeatureSplit | ModelSplit):
                waiting += [node.above, node.at_most]

    def features(self) -> list[str]:
        """Those that a prediction can need."""
        used = {node.feature for node in self.nodes() if isinstance(node, FeatureSplit)}
        return sorted(used.union(*(model.weights for model in self._models())))

    def probabilities(self, table: Table, count: int) -> NDArray[np.float64]:
        """A row for each of the table's `count` rows, a column for each class."""
        result = np.zeros((count, len(self.classes)))
        waiting = [(self.root, np.arange(count))]
        while waiting:
            node, rows = waiting.pop()
            if isinstance(node, ClassLeaf):
                result[rows, node.label] = 1
            elif isinstance(node, ModelLeaf):
                result[rows] = node.model.probabilities(table, rows).T
            elif len(rows):
                if isinstance(node, FeatureSplit):
                    values = table[node.feature][rows]
                else:
                    values = node.model.probabilities(table, rows)[node.label]
                is_above = values > node.threshold
                waiting += [(node.at_most, rows[~is_above]), (node.above, rows[is_above])]
        return result

    def predict(self, table: Table, count: int) -> NDArray[np.intp]:
        return self.probabilities(table, count).argmax(axis=1)

    def __str__(self) -> str:
        """The tests, then each model laid out as the paper's Table 3."""
        names = {id(model): f"model {number}" for number, model in enumerate(self._models(), 1)}
        tables = [f"{names[id(model)].capitalize()}\n{self._table(model)}" for model in self._models()]
        return "\n\n".join(["\n".join(self._outline(self.root, names)), *tables]) + "\n"

    def _models(self) -> list[Logistic]:
        return [node.model for node in self.nodes() if isinstance(node, ModelLeaf | ModelSplit)]

    def _outline(self, node: Node, names: dict[int, str]) -> Iterator[str]:
        if isinstance(node, ClassLeaf):
            yield f"class {self.classes[node.label]} ({node.examples} examples)"
        elif isinstance(node, ModelLeaf):
            yield f"{names[id(node.model)]} ({node.examples} examples)"
        else:
            if isinstance(node, FeatureSplit):
                tested = node.feature
            else:
                tested = f"P({self.classes[node.label]}) by {names[id(node.model)]}"
            for sign, child in ("<=", node.at_most), (">", node.above):
                yield f"{tested} {sign} {node.threshold:.6g}"
                yield from (f"|   {line}" for line in self._outline(child, names))

    def _table(self, model: Logistic) -> str:
        columns = []
        for label, name in enumerate(self.classes):
            terms = [
                (weights[label], feature) for feature, weights in model.weights.items() if weights[label]
            ]
            lines = [f"{weight:>12.6g}  {term}" for weight, term in [*terms, (model.bias[label], "bias")]]
            columns.append([f"Class {name} weights and variables", *lines])
        width = max(len(cell) for column in columns for cell in column) + 3
        rows = zip_longest(*columns, fillvalue="")
        return "\n".join("".join(cell.ljust(width) for cell in row).rstrip() for row in rows)
