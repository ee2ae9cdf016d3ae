import doctest

import pytest

from mmevent import DataWarning
from mmevent.utils import ledger
from mmevent.utils.ledger import NEVER, Ledger, Reason

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
FLAT = Reason('boxes', 'dropped', 'without an area', share=0.1, advice='Check the size.', least_total=20)


def test_it_warns_once_when_the_share_is_passed():
    book = Ledger('a.npy')
    book.add_total('boxes', 100)
    book.enter(FLAT, 10)
    with pytest.warns(DataWarning, match=r'^a.npy: dropped 11 of 100 boxes without an area. At t=5. Check the size.$'):
        book.enter(FLAT, 1, 'At t=5.')
    book.enter(FLAT, 50)
    assert book[FLAT] == 61 and book.summary() == ['Boxes dropped: 61 without an area.']


def test_a_small_total_waits_for_the_review():
    book = Ledger()
    book.add_total('boxes', 5)
    book.enter(FLAT, 5)
    with pytest.warns(DataWarning, match='^Dropped 5 of 5'):
        book.review()


def test_a_deferred_share_is_judged_on_the_whole():
    book = Ledger()
    with book.deferred():
        book.add_total('boxes', 30)
        book.enter(FLAT, 30)
        book.add_total('boxes', 1000)
    book.enter(Reason('frames', 'made up', 'on request', NEVER), 7)
    assert book.summary()[1] == 'Frames made up: 7 on request.'


def test_an_entry_without_a_total_warns():
    with pytest.warns(DataWarning, match='^Cut 1 box at the edge.$'):
        Ledger().enter(Reason('boxes', 'cut', 'at the edge', share=0.5))


def test_the_example():
    assert doctest.testmod(ledger) == (0, 5)
