"""The built-in bases. A dense one gives its features, and a sparse one its active columns."""

from functools import singledispatch

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.export.graph import NotExportable, Tensor, joined
from lspi.export.inputs import Points
from lspi.features.basis import Basis, BoxBasis
from lspi.features.bicycle import BicycleBasis
from lspi.features.custom import Function, StateActionFeatures, Transformer
from lspi.features.indicators import Bins, Tabular, TileCoding
from lspi.features.kernel import Kernel
from lspi.features.scaling import Standardiser
from lspi.features.smooth import RBF, Fourier, Polynomial, RBFGrid

_USE_RULES = "lspi.explain gives rules that imitate it, and those can be exported"


def unknown(part: object) -> NotExportable:
    name = type(part).__name__.lstrip("_")
    return NotExportable(f"it acts by its {name}, which has no ONNX form. {_USE_RULES}")


def standardised(standardiser: Standardiser, points: Points) -> Tensor:
    """A broken line is a sum of ramps, each of which is its column clipped to two knots."""
    own, matrix = standardiser, points.selection(standardiser.columns) * standardiser.scale
    offsets, ramps = -own.centre * own.scale, []
    for column, (knots, images) in own.warps:
        weights, slopes = matrix[column].copy(), np.diff(images) / np.diff(knots)
        matrix[column], offsets = 0.0, offsets + weights * (images[0] - slopes @ knots[:-1])
        pieces = zip(knots[:-1], knots[1:], slopes, strict=True)
        ramps += [(column, low, high, slope * weights) for low, high, slope in pieces]
    plain = points.rows.affine(matrix, offsets)
    if not ramps:
        return plain
    columns, lows, highs, rises = zip(*ramps, strict=True)
    return points.rows.columns(columns).op("Max", lows).op("Min", highs).affine(rises, plain)


def with_one(columns: Tensor) -> Tensor:
    """A column of ones comes first."""
    return columns.op("Pad", columns.graph.constant([0, 1, 0, 0], np.int64), 1.0)


def _products(factors: Tensor, terms: list[list[int]]) -> Tensor:
    """A column for each term: the product of those columns of `factors`."""
    degree, padded = max(1, *map(len, terms)), with_one(factors)
    places = np.array([[*term, *[-1] * (degree - len(term))] for term in terms]) + 1
    product = padded.columns(places[:, 0])
    for own in places.T[1:]:
        product *= padded.columns(own)
    return product


def _unit(basis: BoxBasis, points: Points) -> Tensor:
    return (points.rows - basis._low) / basis._span


def gaussians(basis: RBF, rows: Tensor) -> Tensor:
    scale = np.sqrt(basis._sharpness)
    return with_one(rows.closeness(scale, basis.centres * scale).op("Max", -300.0).op("Exp"))


def features(basis: Basis, points: Points) -> Tensor:
    """(rows, features) or, if the basis `has_slots`, the (rows, slots) columns that are 1.

    The basis's type must match exactly, since a subclass of one of ours is the user's code.
    """
    return _translated.registry.get(type(basis), _translated.registry[object])(basis, points)


def weighed(basis: Basis, found: Tensor, table: FloatArray) -> Tensor:
    """What `features` found, times a table with a row for each feature."""
    if not basis.has_slots:
        return found @ table
    return found.rows_of(np.vstack([table, 0 * table[0]])).reduced("Sum", keepdims=False)


@singledispatch
def _translated(basis: Basis, points: Points) -> Tensor:
    is_own = isinstance(basis, Function | StateActionFeatures | Transformer)
    is_own |= not type(basis).__module__.startswith("lspi.")
    what = (
        f"your own code. {_USE_RULES}" if is_own else f"a compiled game, in {type(basis).__name__}"
    )
    raise NotExportable(f"its features are worked out by {what}")


@_translated.register
def _(basis: Polynomial, points: Points) -> Tensor:
    terms: list[list[int]] = [[]]
    for parent, variable in zip(basis._parents, basis._variables, strict=True):
        terms.append([*terms[parent], variable])
    unit = _unit(basis, points)
    return _products(unit * 2 - 1, terms) if basis.constant else _products(unit, terms[1:])


@_translated.register
def _(basis: Fourier, points: Points) -> Tensor:
    return _unit(basis, points).affine(basis._frequencies, [np.pi / 2]).op("Sin")


@_translated.register
def _(basis: RBF, points: Points) -> Tensor:
    return gaussians(basis, points.rows)


@_translated.register
def _(basis: RBFGrid, points: Points) -> Tensor:
    return gaussians(basis._rbf, points.rows)


def unwhitened(basis: Kernel, points: Points) -> Tensor:
    assert basis.standardiser is not None
    return gaussians(basis._gaussians, standardised(basis.standardiser, points))


@_translated.register
def _(basis: Kernel, points: Points) -> Tensor:
    return unwhitened(basis, points) @ basis.whitening


@_translated.register
def _(basis: BicycleBasis, points: Points) -> Tensor:
    off = angle = points.rows.columns([5])
    sign = (angle >= 0).astype(np.float64) * 2 - 1
    if not basis.raw_angle:
        off = sign - sign * (angle + np.pi / 2).op("Sin")
    factors = joined([points.rows.columns(range(4)), off, sign * np.pi - off])
    # The steering's angle and rate are 0 and 1, the tilt's 2 and 3, and ψ and ψ̄ are 4 and 5.
    terms = ",2,3,22,33,23,0,1,00,11,01,20,200,220,4,44,40,5,55,50".split(",")  # noqa: SIM905
    return _products(factors, [list(map(int, term)) for term in terms])


def _place_values(sizes: FloatArray) -> FloatArray:
    """Of the digits of a number whose last digit changes fastest."""
    return np.cumprod([1, *sizes[:0:-1]])[::-1]


@_translated.register
def _(basis: TileCoding, points: Points) -> Tensor:
    position = _unit(basis, points).op("Clip", 0.0, 1 - 1e-12) * basis._tiles
    tiles = (position.unsqueezed() + basis._shifts).astype(np.int64)
    firsts = np.arange(len(basis._shifts)) * np.prod(basis._tiles + 1)
    return tiles @ _place_values(basis._tiles + 1) + firsts


@_translated.register
def _(basis: Bins, points: Points) -> Tensor:
    digits = (points.rows.unsqueezed(2) >= basis.edges).astype(np.int64).reduced("Sum", False, 2)
    return digits @ _place_values(np.full(points.width, len(basis.edges) + 1))[:, None]


@_translated.register
def _(basis: Tabular, points: Points) -> Tensor:
    """A row that has no cell gets the place after the last."""
    found = points.places_among(basis.cells)
    if basis.nearest:
        tree, scale, nudge = basis._tree
        nearest = points.rows.closeness(scale, tree.data - nudge).argmax()
        found = (found >= len(basis.cells)).where(nearest, found)
    return found.unsqueezed()
