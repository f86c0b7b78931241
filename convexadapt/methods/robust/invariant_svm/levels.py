"""A first guess for feature insertion on text, from a program with one level of harm.

For a pair of classes, let ``h_j`` be what inserting word ``j`` takes from the margin. The optimum
ties thousands of words for most harmful, so nearly every row loses ``k`` times that *level*. This
program has the level as a variable, with a *cap* ``h_j <= level`` for each word, and gives each
margin ``k`` copies of it as terms. A few words belong above the level, since most rows have them
already. Those are *exempt* from the cap, and are terms of the rows that lack them.

A cap's multiplier is the mass in which its word is inserted. Spreading that over rows that lack the
word gives multipliers for the true program, whose own steps then check them and mend what is left.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from convexadapt.methods.robust.invariant_svm.insertion import TERMS, InsertedClasses
from convexadapt.methods.robust.max_margin.certificate import ATTACK, MARGINS, read_listed
from convexadapt.methods.robust.max_margin.margins import InnerAttack, Margins, largest_by_owner
from convexadapt.methods.robust.max_margin.normals import Normals
from convexadapt.methods.robust.max_margin.pools import NEAR, ConstraintPool
from convexadapt.methods.robust.max_margin.proximal import solve_by_proximal_steps
from convexadapt.model.paths import Candidate, Run
from convexadapt.types import Array, Duals

#: Among the pool's duals, the multipliers of the caps.
MASSES = "mass of each word"
#: Levels serve where a row has under this share of the features, and can insert under this share.
MAX_DENSITY = 0.1
#: With fewer terms than this in the compact form, the true program is as quick.
MIN_TERMS = 1e5
#: The steps penalise the square of each variable, so a level is this many times its variable.
LEVEL_UNIT = 30.0
#: A cap is written this many times as long as a margin's normal, so that it is met first.
CAP_LENGTH = 3.0
#: A word is near its cap above this share of the level.
NEAR_CAP = 0.95
#: A word is exempt once its mass is this share of that of the rows which lack it.
EXEMPT_SHARE = 0.5
#: The shortfall that a cap reports. It adds nothing to the true objective, at any multiple of w.
NO_SHORTFALL = -1e9
#: To spread the masses, each word draws this many rows, and each row ``k`` times as many words.
DRAWS = 6
#: The masses are fitted to their totals in this many rounds.
SCALINGS = 200
#: The rest of the tolerance is for what spreading loses.
TOL_SHARE = 0.8


def first_guess(search: InsertedClasses, costs: Array, run: Run) -> Candidate | None:
    """An answer and multipliers for the true program, or ``run.start`` if levels do not suit it."""
    if not _is_like_text(search):
        return run.start
    pool = LevelPool(search, costs, {} if run.start is None else run.start.duals)
    w = np.zeros(search.size + len(pool.pairs))
    if run.start is not None:
        w[: search.size] = search.vector(run.start.point)
    # This program's bounds need not hold for the true one, so they stay out of the history.
    own_run = replace(run, tol=TOL_SHARE * run.tol, history=[])
    w, duals = solve_by_proximal_steps(pool, w, own_run)
    return Candidate(search.entries(w[: search.size]), pool.spread(duals) if duals else {})


def _is_like_text(search: InsertedClasses) -> bool:
    """Whether many words can tie: the rows have few of them, and lack many that they may gain."""
    few = MAX_DENSITY * search.features
    words_per_row = (search.X != 0).sum() / search.examples
    has_few = 0 < words_per_row <= few and 0 < search.invariance.k <= few
    has_values = search.invariance.values(search.features).any()
    return bool(has_few and has_values and search.absent_count >= MIN_TERMS)


class LevelPool(ConstraintPool):
    """The margins and then the caps, on ``w`` and then a variable for each pair's level.

    A *word* is numbered ``pair * features + column``. A term goes by the key
    ``margin * (features + k) + column``, where the last ``k`` columns are copies of the level.
    """

    search: InsertedClasses

    def __init__(self, search: InsertedClasses, costs: Array, start: Duals) -> None:
        self.search, listed, features = search, search.listed, search.features
        normals, self.count = listed.normals, len(listed.owners)

        # The pairs of classes in which a row can move, and the pair of each margin.
        codes = normals.true * search.classes + normals.rival
        self.is_moving = search.moves[normals.true]
        self.pairs = np.unique(codes[self.is_moving])
        self.pair_of = np.searchsorted(self.pairs, codes) * self.is_moving
        self.present = sparse.csr_array(search.X != 0, dtype=float)[normals.row]

        # The maps from the variables to each word's harm, and to each pair's level.
        values = search.invariance.values(features)
        pair, column = np.divmod(np.arange(len(self.pairs) * features), features)
        harms = search.terms(-values[column], column, *np.divmod(self.pairs[pair], search.classes))
        largest_value = np.abs(values).max()
        levels = LEVEL_UNIT * largest_value * sparse.eye_array(len(self.pairs), format="csr")
        self.terms = sparse.block_diag([harms, levels], format="csr")

        # Each cap ``level - harm >= 0`` is one more margin, of an example of its own.
        rows = normals.tocsr()
        typical_length = np.sqrt(np.sum(rows.data**2) / self.count)
        self.cap_factor = CAP_LENGTH * typical_length / largest_value
        caps = [-self.cap_factor * harms, self.cap_factor * levels[pair]]
        self.normals = sparse.block_array([[rows, None], caps], format="csr")
        self.owners = np.concatenate([listed.owners, len(costs) + np.arange(len(pair))])
        # No word can be inserted in more mass than all the rows have.
        self.costs = np.concatenate([costs, np.full(len(pair), costs.sum() / self.cap_factor)])

        # The working set starts empty, and ``renew`` fills it from these multipliers.
        self.all_a = np.concatenate([read_listed(listed, costs, start)[0], np.zeros(len(pair))])
        self.is_exempt = np.zeros(len(pair), dtype=bool)
        self.rows = self.keys = np.zeros(0, dtype=np.int64)
        self.a, self.moves = np.zeros(0), np.zeros(0)

    def renew(self, w: Array) -> tuple[Array, Array]:
        search, words = self.search, len(self.is_exempt)
        self.all_a[self.rows] = self.a
        a, masses = self.all_a[: self.count], self.cap_factor * self.all_a[self.count :]
        self.is_exempt |= masses > EXEMPT_SHARE * self._mass_of_rows_that_lack(a)

        shortfalls = search.shortfalls(w[: search.size])
        harms, levels = np.split(self.terms @ w, [words])
        is_near_cap = harms > NEAR_CAP * np.repeat(np.maximum(levels, 0), search.features)
        keeps_margin = (a > 0) | (shortfalls > -NEAR)
        keeps_margin[shortfalls.argmax()] = True
        keeps_cap = ((masses > 0) | is_near_cap) & ~self.is_exempt
        is_kept = np.concatenate([keeps_margin, keeps_cap])
        self.all_a[~is_kept] = 0
        self.rows = np.flatnonzero(is_kept)
        self.a = self.all_a[self.rows]

        keys = self._keys_of(np.flatnonzero(keeps_margin & self.is_moving))
        moves = np.zeros(len(keys))
        moves[np.isin(keys, self.keys)] = self.moves[np.isin(self.keys, keys)]
        self.keys, self.moves = keys, moves
        losses = (self.rows < self.count).astype(float)
        normals = Normals.of(self.normals[self.rows])
        self.margins = Margins(normals, losses, self.owners[self.rows], self._attack())

        worst = largest_by_owner(shortfalls, search.listed.owners, search.examples)
        worst = np.concatenate([worst, np.full(words, NO_SHORTFALL)])
        return worst, worst

    def duals(self) -> Duals:
        self.all_a[self.rows] = self.a
        a, masses = self.all_a[: self.count].copy(), self.cap_factor * self.all_a[self.count :]
        weighted_moves = a[self.keys // self._width] * self.moves
        return {MARGINS: a, MASSES: masses, TERMS: self.keys, ATTACK: weighted_moves}

    def spread(self, duals: Duals) -> Duals:
        """The true program's multipliers, in which words take the place of the level."""
        a, features = duals[MARGINS], self.search.features
        margins, columns = np.divmod(duals[TERMS], self._width)
        is_level = columns >= features
        keys, inserted = [(margins * features + columns)[~is_level]], [duals[ATTACK][~is_level]]
        at_level = np.bincount(margins, duals[ATTACK] * is_level, self.count)

        rng = np.random.default_rng(0)
        for pair, masses in enumerate(duals[MASSES].reshape(-1, features)):
            supplies = at_level * (self.pair_of == pair)
            if supplies.any() and masses.any():
                cells = self._drawn_cells(supplies, masses, rng)
                keys.append(cells)
                inserted.append(transport(*np.divmod(cells, features), supplies, masses, a))
        all_keys = np.concatenate(keys)
        order = np.argsort(all_keys)
        terms = all_keys[order].astype(float)
        return {MARGINS: a, TERMS: terms, ATTACK: np.concatenate(inserted)[order]}

    @property
    def _width(self) -> int:
        return self.search.features + self.search.invariance.k

    def _mass_of_rows_that_lack(self, a: Array) -> Array:
        """For each word, the sum of ``a`` over the margins of its pair whose rows lack it."""
        entries = a * self.is_moving, (self.pair_of, np.arange(self.count))
        by_pair = sparse.csr_array(entries, shape=(len(self.pairs), self.count))
        lacking = by_pair.sum(axis=1)[:, None] - (by_pair @ self.present).toarray()
        return np.maximum(lacking, 0).ravel()

    def _keys_of(self, margins: Array) -> Array:
        """The terms of these margins: the level's copies, and the exempt words that they lack."""
        features = self.search.features
        pair, column = np.divmod(np.flatnonzero(self.is_exempt), features)
        keys = [np.ravel(margins[:, None] * self._width + np.arange(features, self._width))]
        for number in np.unique(pair):
            members, columns = margins[self.pair_of[margins] == number], column[pair == number]
            member, place = np.nonzero(self.present[members][:, columns].toarray() == 0)
            keys.append(members[member] * self._width + columns[place])
        return np.sort(np.concatenate(keys))

    def _attack(self) -> InnerAttack:
        features, k = self.search.features, self.search.invariance.k
        margins, columns = np.divmod(self.keys, self._width)
        pair = self.pair_of[margins]
        places = np.where(columns < features, pair * features + columns, len(self.is_exempt) + pair)
        return InnerAttack("deletion", self.terms[places], margins, self.rows, len(self.all_a), k)

    def _drawn_cells(self, supplies: Array, masses: Array, rng: np.random.Generator) -> Array:
        """Keys of the true program, among which each margin and each word has several."""
        features, k = self.search.features, self.search.invariance.k
        margins, columns = np.flatnonzero(supplies), np.flatnonzero(masses)
        their_columns = rng.choice(features, (len(margins), DRAWS * k), p=masses / masses.sum())
        their_margins = rng.choice(self.count, (len(columns), DRAWS), p=supplies / supplies.sum())
        cells = np.union1d(
            margins[:, None] * features + their_columns, their_margins * features + columns[:, None]
        )
        return cells[self.search.is_open(cells)]


def transport(rows: Array, columns: Array, supplies: Array, demands: Array, limits: Array) -> Array:
    """Amounts in the cells ``(rows, columns)`` whose sums are near ``supplies`` and ``demands``.

    This is iterative proportional fitting, with no amount above the limit of its row.
    """
    amounts = supplies[rows]
    for _ in range(SCALINGS):
        for groups, totals in ((columns, demands), (rows, supplies)):
            sums = np.bincount(groups, amounts, len(totals))
            factors = np.divide(totals, sums, out=np.zeros(len(totals)), where=sums > 0)
            amounts = np.minimum(amounts * factors[groups], limits[rows])
    return amounts
