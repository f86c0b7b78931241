from .core.certificate import Certificate as Certificate
from .core.constraints import Convex as Convex
from .core.constraints import Linear as Linear
from .core.errors import AccuracyWarning as AccuracyWarning
from .core.errors import ConvexAdaptError as ConvexAdaptError
from .core.errors import ConvexAdaptWarning as ConvexAdaptWarning
from .core.errors import InfeasibleError as InfeasibleError
from .core.errors import InputError as InputError
from .core.errors import OverlapWarning as OverlapWarning
from .core.errors import SolverFailedError as SolverFailedError
from .core.errors import SolverUnavailableError as SolverUnavailableError
from .core.errors import TooLargeError as TooLargeError
from .core.kernels import Kernel as Kernel
from .core.program import Program as Program
from .core.solution import Attempt as Attempt
from .core.solution import Solution as Solution
from .core.storage import load as load
from .diagnostics.weights import effective_sample_size as effective_sample_size
from .estimators.kliep import KLIEP as KLIEP
from .estimators.kmm import KMM as KMM
from .estimators.reweighted import ReweightedClassifier as ReweightedClassifier
from .estimators.reweighted import ReweightedRegressor as ReweightedRegressor
from .methods.kliep.program import KLIEPProgram as KLIEPProgram
from .methods.kmm.program import KMMProgram as KMMProgram
from .solving.backends import solvers as solvers
from .solving.dispatch import solve as solve

__version__: str
