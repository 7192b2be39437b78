"""The completer that every liver has. It works inside the fit, as a prior on the pose and on the deformation."""

from weakref import WeakKeyDictionary

import numpy as np

from navlib.completion.anatomical.responses import KINDS, simulate_responses
from navlib.completion.anatomical.views import simulate_views
from navlib.completion.elastic import ElasticCompleter
from navlib.model.expectations import Expectations
from navlib.model.organ import Organ
from navlib.simulation.sampling import unit

_WORKED_OUT: WeakKeyDictionary[Organ, Expectations] = WeakKeyDictionary()


def expectations_of(organ: Organ) -> Expectations | None:
    """Those that `prepare` stored. For a liver whose file has none they take a few seconds, once."""
    if organ.expectations or organ.rigid or organ.anatomy is None:
        return organ.expectations
    if organ not in _WORKED_OUT:
        responses, views = simulate_responses(organ), simulate_views(organ)
        means, covariances = (np.array(each, np.float32) for each in zip(*map(responses.moments, KINDS), strict=True))
        facing = unit(views.seen @ organ.samples.normals[: organ.samples.region_count]).mean(axis=0)
        _WORKED_OUT[organ] = Expectations(means, covariances, views.visibility(), unit(facing.astype(float)))
    return _WORKED_OUT[organ]


class AnatomicalCompleter(ElasticCompleter):
    """The surface of a fit that knows where livers are held, pushed and seen from."""

    def expectations(self, organ: Organ) -> Expectations | None:
        return expectations_of(organ)
