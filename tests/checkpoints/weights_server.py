"""A mirror of the tests' own on loopback, and random weights that stand in for the published ones."""

import dataclasses
import hashlib
import io
import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        with suppress(ConnectionError):  # The client hangs up on what it refuses.
            self.server.answer(self)

    def log_message(self, *arguments):
        pass


def sending(content, status=200, **headers):
    """An answer with this content. A header that is None is left out."""

    def answer(handler):
        handler.send_response(status)
        for name, value in {'content_length': len(content), **headers}.items():
            if value is not None:
                handler.send_header(name.replace('_', '-'), value)
        handler.end_headers()
        handler.wfile.write(content)

    return answer


@contextmanager
def running_mirror(monkeypatch):
    """A server that gives every request its ``answer``, and lists the paths in ``requests``."""
    with ThreadingHTTPServer(('127.0.0.1', 0), _Handler) as server:
        server.requests = []
        server.answer = sending(b'', 404)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv('MMEVENT_WEIGHTS_MIRROR', f'http://127.0.0.1:{server.server_port}/')
        try:
            yield server
        finally:
            server.shutdown()


def publish(monkeypatch, name, content):
    """Make the sum of this content the published one, and give it."""
    md5_start = hashlib.md5(content).hexdigest()[:6]
    real = PUBLISHED_WEIGHTS[name]
    for each, weights in list(PUBLISHED_WEIGHTS.items()):
        if weights == real:
            monkeypatch.setitem(PUBLISHED_WEIGHTS, each, dataclasses.replace(real, md5_start=md5_start))
    return md5_start


class _Payload:
    """Unpickling this makes a folder."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def random_weights(shapes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for key, shape in shapes.items():
        weights[key] = 0.05 * torch.randn(shape, generator=generator)
        if key.endswith(('running_var', 'bn.weight', 'norm.weight')):
            weights[key] += 1
    return weights


def lightning_file(weights, made_if_run='ran'):
    content = io.BytesIO()
    torch.save(dict(state_dict=weights, hyper_parameters=_Payload(made_if_run)), content)
    return content.getvalue()


def rvt_tiny_file(shared):
    shapes = json.loads((shared / 'reference/rvt_model/gen1_state_dict_shapes.json').read_text())['tiny']
    return lightning_file(random_weights(shapes))
