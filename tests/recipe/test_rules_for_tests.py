"""pytest-selection and test-masked."""

import pytest

SKIPS = """
    {{% set skips = "test_slow" %}}
    {{% set skips = skips ~ " or {}" %}}  # [aarch64]
    {{% set skips = skips ~ " or (TestGpu and test_copy)" %}}
    test:
      commands:
        - python -m pytest -n 2 -k "not ({{{{ skips }}}})" tests
"""


def commands(*lines):
    return "test:\n  commands:\n" + "".join(f"    - {line}\n" for line in lines)


@pytest.mark.parametrize(
    "term", ["test_a)", "(test_a", "test_a test_b", "TestA::test_b", "tests/test_a.py", "a*", "or b"]
)
def test_a_bad_term_is_reported_on_its_line_for_its_variant(found, term):
    assert found(SKIPS.format(term)) == ["error pytest-selection meta.yaml:4"]
    assert found.report.findings[0].details == ("affects 1 of 4 variants:", "linux_aarch64_cuda13")


@pytest.mark.parametrize("term", ["test_a", "(A and b)", "test_a[x-1.5]", "test_a[std::vector]", "test_a.py"])
def test_a_sound_expression_passes(found, term):
    assert found(SKIPS.format(term)) == []


def test_the_m_of_python_is_no_marker_expression(found):
    assert found(commands("""python -m pytest -m "not gpu(count=2)" """)) == []
    assert found(commands("python -m pytest -m 'not gpu and'  # [unix]")) == ["error pytest-selection meta.yaml:5"]


def test_single_quotes_do_not_group_words_on_windows(found):
    assert found(commands("pytest -k 'not slow'")) == ["error pytest-selection meta.yaml:5"]
    assert found.report.findings[0].details[1:] == ("win_64_cuda12",)


def test_an_expression_is_followed_through_a_shell_script(found):
    script = """
        SKIP="test_a"
        if [[ "$target_platform" == linux-aarch64 ]]; then
          SKIP="$SKIP or TestB::test_b"
        fi
        pytest -k "not ($SKIP)"
    """
    assert found({"run_test.sh": script}) == ["error pytest-selection run_test.sh:3"]


def test_an_expression_is_followed_through_python_in_a_v1_recipe(found):
    recipe = """
        package: {name: widget, version: "1.2"}
        tests:
          - script:
              interpreter: python
              content:
                - import sys, pytest
                - skips = "test_a"
                - if: win
                  then: skips += " or test_b)"
                - sys.exit(pytest.main(["-k", f"not ({skips})"]))
    """
    assert found({"recipe.yaml": recipe}) == ["error pytest-selection recipe.yaml:9"]
    assert found({"recipe.yaml": recipe.replace("test_b)", "test_b")}) == []


def test_an_expression_from_the_environment_is_unchecked(found):
    assert found(commands('pytest -k "$CHOSEN"  # [unix]')) == ["unchecked pytest-selection meta.yaml:5"]


@pytest.mark.parametrize(
    "command",
    [
        "pytest tests || true  # [unix]",
        "OMP_NUM_THREADS=2 python tests/run_test.py || echo failed  # [unix]",
        "cd build && ctest || exit 0  # [unix]",
        "pytest | tee log  # [unix]",
        "pytest && echo fine  # [unix]",
        "set +e; python -m unittest  # [unix]",
        "pytest &  # [unix]",
        "python -c 'import widget' || true  # [unix]",
        "pytest || exit /b 0  # [win]",
        'pytest || cmd /c "exit 0"  # [win]',
    ],
)
def test_a_swallowed_failure_is_a_warning(found, command):
    assert found(commands(command, "pip list")) == ["warning test-masked meta.yaml:5"]


@pytest.mark.parametrize(
    "command",
    [
        "cd tests && pytest",
        "pytest || pytest --last-failed",
        "pytest || exit 1",
        "rm -r cache || true",
        "pip install pytest || true",
        "pytest --version || true",
        "set -o pipefail; pytest | tee log  # [unix]",
        "set +e; pytest; status=$?  # [unix]",
        "if pytest; then echo fine; else exit 1; fi  # [unix]",
        "pytest broken || echo failed as expected  # [unix]",
    ],
)
def test_a_failure_that_counts_passes(found, command):
    assert found(commands(command, "pip list")) == []


def test_a_batch_file_must_look_at_the_error_level(found):
    assert found({"run_test.bat": "pytest\ndel log\n"}) == ["warning test-masked run_test.bat:1"]
    assert found({"run_test.bat": "pytest\nif errorlevel 1 exit 1\ndel log\n"}) == []


def test_the_result_of_pytest_main_must_be_used(found):
    assert found({"run_test.py": "import pytest\npytest.main(['-v'])\n"}) == ["warning test-masked run_test.py:2"]
    assert found({"run_test.py": "import pytest\nraise SystemExit(pytest.main(['-v']))\n"}) == []
