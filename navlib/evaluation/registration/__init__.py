"""Measure every method's target error before and after completion."""

from navlib.evaluation.registration.cases import Case, Patient
from navlib.evaluation.registration.folders import read_patients
from navlib.evaluation.registration.methods import MethodInput
from navlib.evaluation.registration.simulated import Conditions, simulate_cases
from navlib.evaluation.registration.statistics import Results
from navlib.evaluation.registration.study import evaluate_registration

__all__ = [
    "Case",
    "Conditions",
    "MethodInput",
    "Patient",
    "Results",
    "evaluate_registration",
    "read_patients",
    "simulate_cases",
]
