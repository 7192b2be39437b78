"""Rigid and deformable registration: the terms, the optimiser, the pose search, uncertainty, trust and tracking."""

from navlib.registration.settings import Level, Round, Search
from navlib.registration.state import State
from navlib.registration.term import Linearisation, Report, Term, normal_equations

__all__ = ["Level", "Linearisation", "Report", "Round", "Search", "State", "Term", "normal_equations"]
