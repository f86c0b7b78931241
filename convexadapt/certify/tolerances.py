"""The thresholds of the check. Some follow from rounding, and the others are reasoned choices."""

#: The spacing of floating-point numbers, relative to their size. One rounding is half of it.
EPSILON = 2.0**-52

# The bound and the rays.

#: A sum counts as zero below this share of its terms. In twice the working precision, a sum of a
#: million terms has an error near 1e6 * EPSILON**2 = 5e-26, so no much smaller share can be told.
NEGLIGIBLE = 1e-24

#: Such a residual is still charged, as if its variable were this many times its size. That is a
#: choice, which stays far below the rounding of a term of that size.
NEGLECTED_REACH = 1e3

#: A point must be inside a curved cone by this share of its size. The test rounds its entries, a
#: norm, a logarithm or a power. The worst is x**(1 - a), which errs by |log x| <= 745 roundings.
CONE_MARGIN = 1024 * EPSILON

#: What rounding may have cost a bound, as a share of the Lagrangian's terms: one rounding each
#: for CVXPY's arithmetic on the data, for the multipliers, for a product and for the sum.
BOUND_ROUNDING = 2 * EPSILON

#: A matrix of order n with a unit diagonal counts as semidefinite down to an eigenvalue of -n times
#: this. An error of a few roundings in each entry, as in any computed Gram matrix, can do as much.
GRAM_ROUNDING = 8 * EPSILON

#: The constraints do not see a direction if they move along it by less than this share of their
#: terms. That direction is read off a residual of EPSILON, which is known only to NEGLIGIBLE, so it
#: has an error of NEGLIGIBLE / EPSILON = 5e-9. A cone that blocks it moves by a share near one.
UNSEEN = 1e-6

#: A limit passes from one constraint to the next this many times. More would only tighten the box.
PROPAGATIONS = 3

# Feasibility.

#: What evaluating a constraint may err by, as a share of its terms: a few roundings in the data,
#: in the point and in the sums.
EVALUATION_ROUNDING = 8 * EPSILON

#: The length of a step by which a constraint's range is measured, as a share of the variables'
#: sizes. It is short enough to stay linear, and far longer than rounding.
STEP = 1e-4

#: The range is the root mean square over this many random steps. A sample that falls short of the
#: range only makes the check stricter, and one in ten million is over 3.5 times too long.
STEP_COUNT = 3

#: A sum that cancels has at most this many times the range of its least varying term. At a
#: tolerance of 1e-6 it then holds to a hundredth of that term. A smaller factor would ask for
#: needless digits wherever a term has a small weight, as a ridge has.
TERM_MISMATCH = 1e4

#: The entries or variables of a row with atoms count as such terms too, if they are at most this
#: many. Each costs STEP_COUNT evaluations of the row.
MAX_PARTS = 10

#: A violation v leaves in doubt this many times v of the objective's scale, since multipliers found
#: at an infeasible point can understate what it is worth. It is a choice. At a tolerance of 1e-6,
#: some point must then meet the constraints to 1e-13, which a repair can reach.
DOUBT = 1e7

#: A ray is followed until the objective should have fallen by this many times its size. The point
#: that is reached has been rounded, and may have this violation.
RAY_FALL = 1e3
FAR_VIOLATION = 1e-6

#: A tiny constant may be a rounded zero below this share of its row's range. It can be left over
#: from terms far larger than the row's own, as the mean of a centred column is.
ROUNDED_ZERO = 1e-10

# The scale of a gap.

#: An objective counts as zero below this share of what it varies by. At a tolerance of 1e-6,
#: this asks for eleven digits, which is what solvers can deliver.
RESOLUTION = 1e-5

#: Where the objective's terms cancel, the scale is at least these shares of them. At a tolerance of
#: 1e-6 that asks for twelve digits of linear terms, and ten of an expanded square.
LINEAR_CANCELLATION = 1e-6
QUADRATIC_CANCELLATION = 1e-4

#: The scale is at least this many times what rounding may cost, which then takes up no more than a
#: tenth of a tolerance of 1e-6.
ROUNDING_HEADROOM = 1e7

#: The scale is at most this many times the objective without its constant, so that a constant
#: counts while it is of the same order as the rest, and no longer.
CONSTANT_ALLOWANCE = 4.0

#: If the limits on the variables keep the objective within this share of its value, the rest of it
#: is an offset, like a constant.
NARROW_SPREAD = 1e-3

#: The floor is measured on the conic form, whose own variables inflate it if they are left slack.
#: It counts only where the two objectives agree to this share of it.
MAX_SLACK = 0.1

#: Nor does it count where those variables miss the cone of a power by this share of their size.
MAX_MISS = 0.2

#: Any constant may be a rounded zero below this share of the terms that it is set against.
ROUNDED_CONSTANT = 64 * EPSILON

#: So few roundings leave a number of at most this many bits. Above the largest residue, people
#: write such numbers too, as in 1 or 0.25.
RESIDUE_BITS = 8
LARGEST_RESIDUE = 1e-6

#: A size is lowered where another row calls for one that is this many times smaller. From such a
#: mismatch upwards, a whole violation would be within a tolerance of 1e-6.
SIZE_MISMATCH = 1e6

#: A given point need meet its constraints only to the tolerance, so every mismatch loosens its
#: check by as much. Its sizes are lowered from this one upwards, the root of SIZE_MISMATCH.
GIVEN_MISMATCH = 1e3

#: Solvers stop at an absolute tolerance too. So the rules that could mistake their noise for a
#: violation, such as the cap on a given point's sizes, lower nothing below this.
ABSOLUTE_SIZE = 1.0

#: A variable's size passes from one constraint to the next at most this many times.
SIZE_PROPAGATIONS = 20

#: The fit of the sizes that those passes leave takes at most this many steps. A power needs about
#: as many as it has cones and variables for each entry, which is under a hundred.
SIZE_FIT_STEPS = 200
