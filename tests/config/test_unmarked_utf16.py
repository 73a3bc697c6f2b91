import pytest

from asbuilt.config import Expectation, load_config
from asbuilt.config.expectations import add_expectations

STORED = '# 名前\n[[expect]]\ntests = ["test_a"]\noutcome = "skip"\nreason = "naïve “x”"\n'


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_stored_file_without_a_byte_order_mark_opens_and_gets_one_when_it_is_added_to(tmp_path, encoding):
    (path := tmp_path / "asbuilt.toml").write_text(STORED, encoding=encoding)
    assert [one.reason for one in load_config(path).expectations] == ["naïve “x”"]
    add_expectations(path, [Expectation(("test_b",), "skip", "slow")])
    assert path.read_text(encoding="utf-16").startswith(STORED)
    assert [one.reason for one in load_config(path).expectations] == ["naïve “x”", "slow"]
