"""Our EVT3 decoder against the evt3 package, in turns.

Both get a real recording again and again, as the pieces of one long stream. The loader takes packed words.
"""

import time
from typing import Any

import evt3
import numpy as np
from common import SAMPLE, describe_machine, print_table

from mmevent.io.formats.evt import Encoding, StreamDecoder
from mmevent.io.formats.prophesee_header import read_header

ROUNDS = 200


def columns_of(events: Any) -> tuple[np.ndarray, ...]:
    return events.t, events.x, events.y, events.p


if __name__ == '__main__':
    describe_machine()
    path = SAMPLE.parents[1] / 'raw/gen41_evt3.raw'
    data = path.read_bytes()[read_header(path)[1] :]
    theirs = evt3.Decoder(sensor_width=2048, sensor_height=2048)
    packed, columns = StreamDecoder(Encoding('3.0')), StreamDecoder(Encoding('3.0'))
    decoders = {
        'evt3, as columns': lambda: columns_of(theirs.feed(data)),
        'mmevent, as columns': lambda: columns_of(columns.events(data)),
        'mmevent, as packed words and times': lambda: packed(data),
    }
    seconds = np.zeros((ROUNDS, len(decoders)))
    for turn in range(ROUNDS):
        for side, decode in enumerate(decoders.values()):
            start = time.process_time()
            count = len(decode()[0])
            seconds[turn, side] = time.process_time() - start
    rates = count / np.median(seconds, axis=0) / 1e6
    print_table(['Decoder', 'Million events a CPU second', 'Ratio'], [*zip(decoders, rates, rates / rates[0])])
