import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from onlooker.bundle import host_key  # noqa: E402
from onlooker.bundle.reader import BundleReader  # noqa: E402
from tests.support import need_node  # noqa: E402
from tests.support.stage import TESTS, Stage  # noqa: E402
from tests.support.story import Story  # noqa: E402
from tests.support.story_agent import StoryAgent  # noqa: E402

FIXTURES = TESTS / "fixtures"

# A shell ignores some signals in what it starts in the background, and nohup ignores another.
# The commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in signal.SIGQUIT, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--whole-guests", action="store_true", help="run all capture tests in guests")
    parser.addoption("--thorough", action="store_true", help="also run the tests marked so")


def pytest_collection_modifyitems(config, items):
    """The guests take longest, so they start first."""
    if not config.option.thorough:
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    items.sort(key=lambda item: "guests" not in item.fixturenames)


def pytest_runtest_setup(item):
    if "gemini" in item.nodeid:
        need_node()


@pytest.fixture(scope="session", autouse=True)
def own_signing_key(tmp_path_factory):
    """Tests neither use nor make the host's key, and run as whoever started them. They trust the
    signers of the stored bundles.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONLOOKER_KEY_DIR", str(tmp_path_factory.mktemp("keys")))
        for stored in [*FIXTURES.glob("format-?/*"), *FIXTURES.glob("*/*.onlooker")]:
            public = bytes.fromhex((seal := BundleReader(stored).seal).public_key)
            host_key.publish(host_key.key_folder() / f"{seal.signer}.pub", public, 0o644)
        for name in [name for name in os.environ if name.startswith("SUDO_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture
def new_story(tmp_path_factory):
    return lambda: Story(tmp_path_factory.mktemp("story") / "bundle")


@pytest.fixture
def story(new_story):
    return new_story()


@pytest.fixture
def agent(story):
    """It has started, and has logged its task."""
    agent = StoryAgent(story)
    agent.receive_task()
    return agent


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("shared"))
