import time


def wait_for(condition, seconds=60):
    """Poll until `condition()` is true, and give its value. The limit only ends a failing test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never became true: {condition}"
        time.sleep(0.01)
    return value
