"""Simulated recordings."""

from mmevent.simulation.sensor import Sensor
from mmevent.simulation.sensor_fit import SensorFit, fit_sensor
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.simulation.video_events import simulate_events

__all__ = ['Sensor', 'SensorFit', 'SensorSettings', 'fit_sensor', 'simulate_events']
