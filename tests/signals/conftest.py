def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs CUDA, and is skipped without it")
