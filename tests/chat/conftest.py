from tests.network.fixtures import *  # noqa: F403
