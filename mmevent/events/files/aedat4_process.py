"""A program: ``aedat4_process.py FILE`` writes a line of JSON with the event streams' sizes, then ``ROW`` records.

It imports nothing of the package, so that it starts quickly.
"""

import json
import sys

import aedat
import numpy as np

ROW = np.dtype([('t', '<u8'), ('x', '<u2'), ('y', '<u2'), ('p', '?')])

if __name__ == '__main__':
    decoder = aedat.Decoder(sys.argv[1])
    streams = [stream for stream in decoder.id_to_stream().values() if stream['type'] == 'events']
    sys.stdout.buffer.write(json.dumps([(stream['width'], stream['height']) for stream in streams]).encode() + b'\n')
    for packet in decoder:
        if 'events' in packet:
            sys.stdout.buffer.write(packet['events'].astype(ROW).tobytes())
