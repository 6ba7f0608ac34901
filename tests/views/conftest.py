from tests.support.reading import own_folders  # noqa: F401
