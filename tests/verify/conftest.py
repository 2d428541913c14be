import pytest

from tests.verify.shops import python_shop


@pytest.fixture
def shop(workspace):
    return python_shop(workspace)
