from .estimators.nash import NashClassifier as NashClassifier
from .estimators.stackelberg import StackelbergClassifier as StackelbergClassifier
from .estimators.stackelberg_regressor import StackelbergRegressor as StackelbergRegressor
from .methods.least_squares_stackelberg.program import (
    LeastSquaresStackelbergProgram as LeastSquaresStackelbergProgram,
)
from .methods.matrix_game.game import MatrixGame as MatrixGame
from .methods.matrix_game.program import CommitmentProgram as CommitmentProgram
from .methods.matrix_game.program import MatrixGameProgram as MatrixGameProgram
from .methods.nash.program import NashProgram as NashProgram
from .methods.nash.responses import AdversaryResponseProgram as AdversaryResponseProgram
from .methods.nash.responses import LearnerResponseProgram as LearnerResponseProgram
from .methods.stackelberg.program import StackelbergProgram as StackelbergProgram
