"""Simulated recordings."""

from mmevent.simulation.sensor import Sensor
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.simulation.video_events import simulate_events

__all__ = ['Sensor', 'SensorSettings', 'simulate_events']
