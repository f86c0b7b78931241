from .estimators.logistic_ratio import LogisticRatio as LogisticRatio
from .estimators.ulsif import ULSIF as ULSIF
from .methods.lsif.program import LSIFProgram as LSIFProgram
from .methods.risk.program import WeightedRiskProgram as WeightedRiskProgram
