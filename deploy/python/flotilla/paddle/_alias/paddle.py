"""Stands in for Paddle. `python -m flotilla.paddle` puts this folder on PYTHONPATH."""

from flotilla.paddle._modules import take_the_name_paddle

take_the_name_paddle()
