from tests.support.browsers import browser, firefox, playwright, replay  # noqa: F401
from tests.support.reading import own_folders  # noqa: F401
