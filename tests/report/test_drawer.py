import os

import pytest

from kmbench.benchmark import exports
from kmbench.benchmark.document import report_of
from kmbench.errors import InputError
from kmbench.report.drawer import Drawer
from tests.handmade import hostile


def greedy(cores):
    raise MemoryError


def test_a_page_is_the_same_on_any_number_of_cores_and_its_faults_come_back():
    made = hostile()
    page = exports.page_of(made, report_of(made))
    with Drawer(True, jobs=1) as here, Drawer(True, jobs=2) as child:
        assert list(child.begin(page)) == list(here.begin(page))
        with pytest.raises(MemoryError):
            list(child.begin(greedy))
        with pytest.raises(InputError, match=r"tables are saved, but not the page.*status 2"):
            list(child.begin(os._exit))


def test_an_unwanted_page_is_not_drawn():
    with Drawer(False) as drawer:
        assert list(drawer.begin(greedy)) == []
