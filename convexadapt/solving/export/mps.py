"""Free-format MPS, with QUADOBJ for a quadratic objective."""

from collections.abc import Iterator

from scipy import sparse

from convexadapt.core.errors import InputError
from convexadapt.solving.export.conic_form import ConicForm


def mps_lines(form: ConicForm) -> Iterator[str]:
    cones = form.cones
    if cones.zero + cones.nonneg < len(form.b):
        raise InputError("MPS holds only LPs and QPs, and this program has cones. Write a .cbf.")
    yield from (f"* {line}" for line in form.legend())
    yield "NAME convexadapt"
    if form.maximise:
        yield "OBJSENSE\n    MAX"
    yield "ROWS\n N objective"
    yield from (f" {'E' if i < cones.zero else 'L'} r{i}" for i in range(len(form.b)))

    yield "COLUMNS"
    A = sparse.csc_array(form.A)
    for j, cost in enumerate(form.c.tolist()):
        yield f" x{j} objective {cost!r}"  # even a zero, which declares the column
        own = slice(A.indptr[j], A.indptr[j + 1])
        for i, value in zip(A.indices[own].tolist(), A.data[own].tolist(), strict=True):
            yield f" x{j} r{i} {value!r}"
    yield f"RHS\n rhs objective {-form.constant!r}"  # by convention, minus the constant
    yield from (f" rhs r{i} {value!r}" for i, value in enumerate(form.b.tolist()) if value)
    yield "BOUNDS"
    yield from (f" FR bounds x{j}" for j in range(len(form.c)))
    if form.P.nnz:
        yield "QUADOBJ"
        upper = sparse.triu(form.P, format="csr").tocoo()
        for i, j, value in zip(upper.row, upper.col, upper.data.tolist(), strict=True):
            yield f" x{i} x{j} {value!r}"
    yield "ENDATA"
