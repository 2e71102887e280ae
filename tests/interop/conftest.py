import paddle
import pytest


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """Gives each test an empty current folder, and new static programs in Paddle."""
    monkeypatch.chdir(tmp_path)
    paddle.enable_static()
    paddle.seed(1)
    programs = paddle.static.program_guard(paddle.static.Program(), paddle.static.Program())
    with (
        programs,
        paddle.utils.unique_name.guard(),
        paddle.static.scope_guard(paddle.static.Scope()),
    ):
        yield
