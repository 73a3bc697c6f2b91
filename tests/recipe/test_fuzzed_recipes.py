"""Recipes on which the fuzzer made lint crash or hang."""

import pytest

from asbuilt.recipe.lint import lint, recipe_expectations
from asbuilt.recipe.scripts.batch_parser import parse_batch
from asbuilt.recipe.source import ParseError


@pytest.mark.parametrize(("name", "opening"), [("meta.yaml", "{{"), ("recipe.yaml", "${{")])
def test_a_number_past_pythons_limit_on_digits_is_a_finding(feedstock, name, opening):
    text = f'package:\n  name: widget\n  version: "{opening} {"9" * 5000} }}}}"\n'
    assert "template" in {finding.rule for finding in lint(feedstock({name: text})).findings}


@pytest.mark.parametrize("operand", ["%A%B" * 60, "^^" * 60])
def test_an_if_with_no_operator_after_a_long_operand_is_refused(operand):
    assert isinstance(parse_batch(f"if {operand}\n"), ParseError)


META = "package: {name: widget, version: '1'}\n"
# In quadratic time, each of these runs into the suite's timeout.
LONG = 300_000


def test_the_line_of_a_finding_counts_the_blank_lines_above_a_comment(feedstock):
    root = feedstock({"meta.yaml": META, "bld.bat": "set A=1\n\n\nrem why\nset B={{ PYTHON }}\n"})
    [finding] = [finding for finding in lint(root).findings if "left as it is" in finding.message]
    assert finding.line == 5


@pytest.mark.parametrize("blank", ["\n", " "], ids=["lines", "spaces"])
def test_a_script_is_read_past_a_long_blank(feedstock, blank):
    root = feedstock({"meta.yaml": META, "build.sh": f"set -e\n{blank * LONG}true\nB={{{{ PYTHON }}}}\n"})
    assert sum("left as it is" in finding.message for finding in lint(root).findings) == 1


def test_skips_are_read_beside_a_long_word(tmp_path):
    path = tmp_path / "a.eb"
    path.write_text(f"name = 'a'\nversion = '1'\nruntest = 'pytest -k \"not test_slow\" {'a' * LONG}'\n")
    assert "test_slow" in str(recipe_expectations(path))


def test_a_batch_file_is_read_past_many_commands(feedstock):
    root = feedstock({"meta.yaml": META, "bld.bat": "e\n" * (LONG // 2) + "cmake .. ^ \n"})
    assert [finding.line for finding in lint(root).findings if "a space follows" in finding.message] == [LONG // 2 + 1]
