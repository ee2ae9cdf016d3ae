"""Our EVT3 decoder against the evt3 package, in turns. Each gives arrays of t, x, y and p.

Both get a real recording again and again, as the pieces of one long stream.
"""

import time

import evt3
import numpy as np
from common import SAMPLE, describe_machine, print_table

from mmevent.events.files.evt3 import Evt3Decoder
from mmevent.events.files.prophesee_header import read_header

ROUNDS = 200


if __name__ == '__main__':
    describe_machine()
    path = SAMPLE.parents[1] / 'raw/gen41_evt3.raw'
    data = path.read_bytes()[read_header(path)[1] :]
    decoders = {'evt3': evt3.Decoder(sensor_width=2048, sensor_height=2048).feed, 'mmevent': Evt3Decoder()}
    seconds = np.zeros((ROUNDS, 2))
    for turn, (side, decode) in ((turn, entry) for turn in range(ROUNDS) for entry in enumerate(decoders.values())):
        start = time.process_time()
        events = decode(data)
        count = len((events.t, events.x, events.y, events.p)[0])
        seconds[turn, side] = time.process_time() - start
    rates = count / np.median(seconds, axis=0) / 1e6
    print_table(['Decoder', 'Million events a CPU second', 'Ratio'], [*zip(decoders, rates, rates / rates[0])])
