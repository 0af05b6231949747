"""The ONNX export language: terms are tensors of shape (n_rows, width)."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from skmc._binning._coding import CategoryCoding
from skmc._versions import RELEASE
from skmc.export._deployed import category_bins, spellings
from skmc.export._language import Forest, Language, Term, Tree, TreeSplit, width_of

_ML = "ai.onnx.ml"
# Version 5 is the first whose tree ensembles sum in double precision.
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
_MISSING = "", "nan", "None", "<NA>"
_MODES = {"below": 1, "known": 2, "among": 6}  # <, ≥ −∞ and membership


class Onnx(Language):
    """Builds an ONNX graph node by node. A term's value is the name of a tensor."""

    def __init__(self, input_names: list[str]) -> None:
        self.nodes: list[Any] = []
        self._inputs: dict[str, Any] = {}
        self._missing: dict[str, str] = {}  # each input's string for a missing value
        self._constants: list[Any] = []
        self._n_names = 0
        if not all(input_names) or len({*input_names}) < len(input_names):
            raise ValueError("Each column needs a name of its own, to name its input.")
        self._taken = {*input_names}

    def number(self, name: str, kind: str = "number") -> Term:
        return self._input(name, TensorProto.DOUBLE)

    def vector(self, name: str, length: int) -> Term:
        """Read an input column whose cells are vectors of this length."""
        return self._input(name, TensorProto.DOUBLE, length)

    def category(self, name: str, coding: CategoryCoding) -> Term:
        bins, missing, other = category_bins(coding)
        free = [marker for marker in ("<NA>", "") if marker not in bins]
        if not free:
            raise ValueError(
                f'Column {name!r} has both "" and "<NA>" as categories, so no string '
                "is left for a missing value. Rename one of them, and fit again."
            )
        self._missing[name] = free[0]
        keys = dict.fromkeys(_MISSING, missing)
        for category, code in bins.items():
            keys |= dict.fromkeys(spellings(category), code)
        keys |= {
            category: code
            for category, code in bins.items()
            if isinstance(category, str)
        }
        return self.node(
            "LabelEncoder",
            self._input(name, TensorProto.STRING),
            domain=_ML,
            keys_strings=[*keys],
            values_tensor=_tensor([*keys.values()]),
            default_tensor=_tensor([other]),
        )

    def _input(self, name: str, kind: int, width: int = 1) -> Term:
        """Declare a graph input of shape (n, width), with the element type ``kind``."""
        self._inputs[name] = helper.make_tensor_value_info(name, kind, ["n", width])
        return Term(self, name, width)

    def _new_name(self, stem: str = "") -> str:
        """Return a tensor name that no input has: ``stem``, or else a numbered one."""
        self._n_names += 1
        name = stem or f"v{self._n_names}"
        while name in self._taken:
            name += "_"
        return name

    def _name_of(self, operand: Any) -> str:
        """Return an operand's tensor name. A constant is first added to the graph."""
        if isinstance(operand, Term):
            return str(operand.value)
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def multi_output_node(
        self, operator: str, operands: Any, widths: list[int], **options: Any
    ) -> list[Term]:
        """Add a node with an output of each width. Constants keep their dtypes."""
        names = [self._new_name() for _ in widths]
        inputs = [self._name_of(each) for each in operands]
        self.nodes.append(helper.make_node(operator, inputs, names, **options))
        return [Term(self, *each) for each in zip(names, widths, strict=True)]

    def node(
        self, operator: str, *operands: Any, width: int = 1, **options: Any
    ) -> Term:
        """Add a node with one output. ``options`` are the node's attributes."""
        return self.multi_output_node(operator, operands, [width], **options)[0]

    def apply(self, operator: str, *operands: Any) -> Term:
        doubles = [x if isinstance(x, Term) else np.array(x, float) for x in operands]
        return self.node(operator, *doubles, width=width_of(operands))

    def join(self, terms: list[Term]) -> Term:
        """Concatenate terms column-wise into one wider term."""
        if len(terms) == 1:
            return terms[0]
        return self.node("Concat", *terms, width=sum(t.width for t in terms), axis=1)

    def split(self, term: Term, widths: list[int]) -> list[Term]:
        """Split a term column-wise into terms of the given widths."""
        if len(widths) == 1:
            return [term]
        return self.multi_output_node("Split", [term, np.array(widths)], widths, axis=1)

    def as_double(self, term: Term) -> Term:
        return self.node("Cast", term, width=term.width, to=TensorProto.DOUBLE)

    def mean(self, term: Term) -> Term:
        return self.node("ReduceMean", term, np.array([1])) if term.width > 1 else term

    def sum_forests(self, forests: list[list[Forest]], like: Term) -> list[Term]:
        trees, widths = _TreeEnsemble(like), [len(own) for own in forests]
        targets = [(chain, f) for own in forests for chain, f in enumerate(own)]
        for target, (chain, forest) in enumerate(targets):
            for tree in forest or [0.0]:
                trees.add(tree, chain, target)
        features = self.join([*trees.first_feature])
        options = trees.attributes() | {"n_targets": len(targets), "domain": _ML}
        sums = self.node("TreeEnsemble", features, width=len(targets), **options)
        return self.split(sums, widths)

    @contextmanager
    def branch(self, graphs: list[Any]) -> Iterator[list[Term]]:
        """Record the nodes of a ``with`` block as a subgraph, for an If node.

        The block adds the subgraph's outputs to the yielded list. On exit, the subgraph
        is appended to ``graphs``.
        """
        outer = self.nodes, self._constants
        self.nodes, self._constants = [], []
        outputs: list[Term] = []
        yield outputs
        names = [self.node("Identity", each).value for each in outputs]
        infos = [_info(name, TensorProto.DOUBLE) for name in names]
        graphs.append(
            helper.make_graph(self.nodes, self._new_name(), [], infos, self._constants)
        )
        self.nodes, self._constants = outer

    def loop(self, body: Callable[..., list[Term]], first: list[Term]) -> list[Term]:
        """Add a loop that runs at least once, and return its last state.

        ``body`` takes the terms of the state, which starts as ``first``. It returns a
        condition on which to run again, and then the terms of the next state.
        """
        state = [Term(self, self._new_name(), each.width) for each in first]
        graphs: list[Any] = []
        with self.branch(graphs) as outputs:
            outputs += body(*state)
        (graph,) = graphs
        graph.output[0].type.tensor_type.elem_type = TensorProto.BOOL
        graph.input.extend(
            [
                _info(self._new_name(), TensorProto.INT64, []),  # the pass's number
                _info(self._new_name(), TensorProto.BOOL, []),
                *(_info(each.value, TensorProto.DOUBLE) for each in state),
            ]
        )
        no_limit, widths = Term(self, ""), [each.width for each in first]
        return self.multi_output_node(
            "Loop", [no_limit, True, *first], widths, body=graph
        )

    def model(
        self, output: Term, name: str, metadata: dict[str, str]
    ) -> onnx.ModelProto:
        """Return the finished ONNX model, whose one output is called ``name``."""
        name = self._new_name(name)
        nodes = [*self.nodes, helper.make_node("Identity", [output.value], [name])]
        info = helper.make_tensor_value_info(
            name, TensorProto.DOUBLE, ["n", output.width]
        )
        inputs = [*self._inputs.values()]
        graph = helper.make_graph(nodes, "skmc", inputs, [info], self._constants)
        model = helper.make_model_gen_version(
            graph, opset_imports=_OPSETS, producer_name="skmc", producer_version=RELEASE
        )
        helper.set_model_props(model, metadata | {"missing": json.dumps(self._missing)})
        return model


def _info(name: str, kind: int, shape: list[int] | None = None) -> Any:
    """Describe an input or output of a subgraph. By default its shape is unknown."""
    return helper.make_tensor_value_info(name, kind, shape)


def _tensor(values: Any, kind: type = float) -> Any:
    """Convert values to an ONNX constant tensor of the dtype ``kind``."""
    return numpy_helper.from_array(np.array(values, kind))


class _NodeReference(NamedTuple):
    """A position in a tree ensemble's list of leaves, or in its list of splits."""

    number: int
    is_leaf: bool


class _FlatSplit(NamedTuple):
    """A ``TreeSplit`` whose term and branches are replaced by their positions."""

    feature: int
    test: str
    operand: Any
    yes: _NodeReference
    no: _NodeReference


class _TreeEnsemble:
    """Flattens decision trees into the attributes of one ONNX TreeEnsemble node."""

    def __init__(self, like: Term) -> None:
        self.like = like
        # Where each term's columns start in the node's input matrix.
        self.first_feature: dict[Term, int] = {}
        self.roots: list[int] = []
        self.splits: list[Any] = []
        self.leaves: list[tuple[int, float]] = []  # (target, value)

    def add(self, tree: Tree, chain: int, target: int) -> None:
        """Add a tree that reads column ``chain`` and adds to output ``target``."""
        if not isinstance(tree, TreeSplit):  # a root must be a split
            tree = TreeSplit(self.like, "below", 0.0, tree, tree)
        root = self._add(tree, chain, target).number
        self.roots.append(root)
        # ONNX Runtime 1.21 to 1.23 take a root for a leaf if its children have the same
        # number, though one is a leaf and one a split. A copy of the leaf has another.
        # See https://github.com/microsoft/onnxruntime/issues/24679.
        split = self.splits[root]
        if split.yes.number == split.no.number:
            copy = _NodeReference(len(self.leaves), is_leaf=True)
            self.leaves.append(self.leaves[split.yes.number])
            side = "yes" if split.yes.is_leaf else "no"
            self.splits[root] = split._replace(**{side: copy})

    def _add(self, tree: Tree, chain: int, target: int) -> _NodeReference:
        """Store a subtree's splits and leaves, and return a reference to its root."""
        if not isinstance(tree, TreeSplit):
            self.leaves.append((target, tree))
            return _NodeReference(len(self.leaves) - 1, is_leaf=True)
        if tree.term not in self.first_feature:
            self.first_feature[tree.term] = sum(
                term.width for term in self.first_feature
            )
        feature = int(self.first_feature[tree.term] + chain % tree.term.width)
        number = len(self.splits)
        self.splits.append(None)  # reserve the position before adding the children
        yes, no = (self._add(each, chain, target) for each in (tree.yes, tree.no))
        self.splits[number] = _FlatSplit(feature, tree.test, tree.operand, yes, no)
        return _NodeReference(number, is_leaf=False)

    def attributes(self) -> dict[str, Any]:
        """Return the node's attributes, named as in the ONNX specification."""
        splits = self.splits
        sets = [[*split.operand, np.nan] for split in splits if split.test == "among"]
        targets, weights = zip(*self.leaves, strict=True)
        thresholds = [s.operand if s.test == "below" else -np.inf for s in splits]
        attributes = {
            "tree_roots": self.roots,
            "nodes_featureids": [split.feature for split in splits],
            "nodes_truenodeids": [split.yes.number for split in splits],
            "nodes_trueleafs": [int(split.yes.is_leaf) for split in splits],
            "nodes_falsenodeids": [split.no.number for split in splits],
            "nodes_falseleafs": [int(split.no.is_leaf) for split in splits],
            "nodes_modes": _tensor([_MODES[split.test] for split in splits], np.uint8),
            "nodes_splits": _tensor(thresholds),
            "leaf_targetids": targets,
            "leaf_weights": _tensor(weights),
        }
        if sets:
            attributes["membership_values"] = _tensor(np.concatenate(sets))
        return attributes
