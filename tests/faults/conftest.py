from live import running

__all__ = ["running"]
