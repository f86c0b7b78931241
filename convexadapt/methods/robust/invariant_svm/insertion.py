"""Feature insertion, whose compact form has too many terms to list.

A margin has a term for each absent feature, which on text is nearly the whole vocabulary. Plain
cutting planes fare badly too: the optimum ties hundreds of words for most harmful, and a round
finds the same ``k`` of them for every row. So each margin works on a few terms of its own, drawn
from those that it still lacks, and together the margins cover the ties in a few rounds.

A term goes by its key, ``constraint * features + column``.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from convexadapt.methods.robust.invariances import FeatureInsertion, ranks_in_groups
from convexadapt.methods.robust.invariant_svm.classes import SearchedClasses
from convexadapt.methods.robust.max_margin.certificate import ATTACK, MARGINS, read_listed
from convexadapt.methods.robust.max_margin.margins import InnerAttack, Margins, largest_by_owner
from convexadapt.methods.robust.max_margin.normals import Normals
from convexadapt.methods.robust.max_margin.pools import ListedPool
from convexadapt.types import Array, Duals

#: Among the duals, the keys of the terms to which the multipliers of ``ATTACK`` belong.
TERMS = "terms of the attack"
#: How many terms a margin draws in a round. More save rounds, but make each Newton step dearer.
DRAWS = 12


class InsertedClasses(SearchedClasses):
    """``listed`` holds the margins before the attack, and ``attacked`` adds chosen terms."""

    invariance: FeatureInsertion

    @property
    def direct_size(self) -> float:
        return super().direct_size + 5.0 * self.absent_count

    def listed_for(self, duals: Duals) -> Margins:
        return self.attacked(self.keys_in(duals))

    def keys_in(self, duals: Duals) -> Array:
        """The terms that ``duals`` name. Those of the direct form name none, and have them all."""
        if TERMS not in duals and np.size(duals.get(ATTACK, ())) == self.absent_count:
            return self._every_key()
        keys = np.ravel(duals.get(TERMS, np.zeros(0))).real
        keys = np.clip(keys, 0, len(self.listed.owners) * self.features - 1).astype(np.int64)
        if (np.diff(keys) <= 0).any():  # a term that came twice would count twice
            return keys[:0]
        return keys

    def attacked(self, keys: Array) -> Margins:
        """The margins, under an attack that may use the terms of these ascending keys."""
        if not len(keys):
            return self.listed
        normals, count = self.listed.normals, len(self.listed.owners)
        groups, columns = np.divmod(keys, self.features)
        values = self.invariance.values(self.features)[columns] * self.is_open(keys)
        terms = self.terms(-values, columns, normals.true[groups], normals.rival[groups])
        attack = InnerAttack("deletion", terms, groups, np.arange(count), count, self.invariance.k)
        return replace(self.listed, attack=attack)

    def is_open(self, keys: Array) -> Array:
        """Whether each term's row may be transformed, and lacks the term's feature."""
        normals = self.listed.normals
        groups, columns = np.divmod(keys, self.features)
        if not len(keys):
            return np.zeros(0, dtype=bool)
        return self.moves[normals.true[groups]] & (self.X[normals.row[groups], columns] == 0)

    def _attack(self, normals: Normals) -> None:
        return None

    @property
    def absent_count(self) -> int:
        rows = sparse.csr_array(self.X[self.moves[self.labels]])
        return (rows.shape[0] * self.features - rows.count_nonzero()) * (self.classes - 1)

    def _every_key(self) -> Array:
        moving = np.flatnonzero(self.moves[self.listed.normals.true])
        keys = np.ravel(moving[:, None] * self.features + np.arange(self.features))
        return keys[self.is_open(keys)]


class InsertionPool(ListedPool):
    """The listed constraints in use, each with the terms that it uses and some that it may."""

    search: InsertedClasses

    def __init__(self, search: InsertedClasses, costs: Array, start: Duals) -> None:
        super().__init__(search, costs, start)
        self.keys = search.keys_in(start)
        self.rng = np.random.default_rng(0)
        self.moves = read_listed(search.attacked(self.keys), costs, start)[1]

    def renew(self, w: Array) -> tuple[Array, Array]:
        search, keys, moves = self.search, self.keys, self.moves
        lost, levels = self._lost_and_levels(w)
        shortfalls = (self.listed.shortfalls(w) + lost)[self.rows]
        known = largest_by_owner(shortfalls, self.listed.owners[self.rows], len(self.costs))
        worst, _ = super().renew(w)

        is_kept = (moves > 0) & np.isin(keys // search.features, self.rows)
        self.keys = np.union1d(keys[is_kept], self._drawn(w, levels))
        self.moves = np.zeros(len(self.keys))
        self.moves[np.searchsorted(self.keys, keys[is_kept])] = moves[is_kept]
        self.margins = search.attacked(self.keys).take(self.rows)
        return worst, known

    def duals(self) -> Duals:
        self._store()
        is_used = self.moves > 0
        keys = self.keys[is_used]
        weighted_moves = self.all_a[keys // self.search.features] * self.moves[is_used]
        return {MARGINS: self.all_a.copy(), ATTACK: weighted_moves, TERMS: keys.astype(float)}

    def _store(self) -> None:
        self.all_a[self.rows] = self.a

    def _lost_and_levels(self, w: Array) -> tuple[Array, Array]:
        """For each margin, the sum of its ``k`` largest positive terms, and the ``k``-th."""
        count, k = len(self.all_a), self.search.invariance.k
        attack = self.search.attacked(self.keys).attack
        if attack is None:
            return np.zeros(count), np.zeros(count)
        terms = np.maximum(attack.terms @ w, 0)
        terms = terms[np.lexsort((-terms, attack.groups))]
        ranks = ranks_in_groups(attack.groups)
        return attack.by_group(terms * (ranks < k)), attack.by_group(terms * (ranks == k - 1))

    def _drawn(self, w: Array, levels: Array) -> Array:
        """Each margin's worst terms, and a sample of the others that exceed its level."""
        search, normals = self.search, self.listed.normals
        insertion, W = search.invariance, search.entries(w)["coef"]
        moving = self.rows[search.moves[normals.true[self.rows]]]
        pairs = normals.true[moving] * search.classes + normals.rival[moving]
        found = [np.zeros(0, dtype=np.int64)]
        for pair in np.unique(pairs):
            true, rival = divmod(pair, search.classes)
            members, direction = moving[pairs == pair], W[true] - W[rival]
            worst = insertion.insertions(search.X[normals.row[members]], direction).tocoo()
            found.append(members[worst.row] * search.features + worst.col)

            harms = -direction * insertion.values(search.features)
            order = np.argsort(-harms)
            counts = np.searchsorted(-harms[order], -levels[members])
            members, counts = members[counts > 0], counts[counts > 0]
            columns = order[self.rng.integers(counts[:, None], size=(len(members), DRAWS))]
            found.append(np.ravel(members[:, None] * search.features + columns))
        keys = np.concatenate(found)
        return keys[search.is_open(keys)]
