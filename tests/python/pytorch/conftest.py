import flotilla.torch as ft
import pytest


@pytest.fixture(autouse=True)
def in_a_job_of_its_own():
    yield
    ft.stop()
