import doctest

import pytest

from navlib import evaluation, ops


@pytest.mark.parametrize("call", [getattr(each, name) for each in (ops, evaluation) for name in each.__all__])
def test_each_example_gives_what_it_shows(call):
    (example,) = doctest.DocTestFinder().find(call, globs={call.__name__: call})
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
