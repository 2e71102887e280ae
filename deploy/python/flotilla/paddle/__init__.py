"""Paddle's static graph and Fleet, in the spellings of 2.x and of 1.x's `fluid`.

python -m flotilla.paddle train.py
python -m flotilla.paddle --server_num 1 --worker_num 2 train.py
"""

from . import _modules, _names

_modules.build(_names.MODULES)
