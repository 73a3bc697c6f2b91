"""The plugin among a suite's own hooks, settings and ways of asking."""

import pytest

PASSING = "def test_first(): open('ran', 'w').close()\n"
IMPORTS = "import pytest\nfrom asbuilt import AsbuiltError, has\n"


def assert_refused(suite, result, place):
    assert result.code == 4
    assert f"asbuilt: {place}: unknown word" in result.text
    assert "condition_parser" not in result.text
    assert not (suite.folder / "ran").exists()


def test_a_conftest_that_excuses_an_empty_run_does_not_lower_the_floor(suite):
    suite.write("test_it.py", PASSING)
    suite.write("conftest.py", "def pytest_sessionfinish(session, exitstatus): session.exitstatus = exitstatus % 5")
    assert suite.run("-k", "nothing").code == 1


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("conftest.py", "\nhas('ml' + 'k')"),
        ("deep/conftest.py", "\nhas('ml' + 'k')"),
        ("conftest.py", "def pytest_configure():\n has('ml' + 'k')"),
        ("conftest.py", "@pytest.fixture\ndef late(asbuilt): asbuilt.has('mlk')"),
        ("test_more.py", "\n@pytest.mark.skip_on('mlk', reason='r')\ndef test_left_out(): pass"),
    ],
)
def test_a_bad_condition_anywhere_is_a_usage_error(suite, file, code):
    suite.write("deep/test_it.py", PASSING)
    suite.write(file, IMPORTS + code)
    assert_refused(suite, suite.run("-k", "not left_out"), f"{file}:4")


def test_a_bad_condition_in_a_collection_hook(either):
    either.write("test_it.py", PASSING)
    either.write("conftest.py", IMPORTS + "def pytest_collection_modifyitems():\n has('ml' + 'k')")
    assert_refused(either, either.run(), "conftest.py:4")


def test_a_bad_condition_in_an_inherited_test(suite):
    suite.write("common.py", IMPORTS + "class Base:\n def test_it(self): has('mlk')")
    suite.write("test_it.py", PASSING + "from common import Base\nclass TestIt(Base): pass")
    assert_refused(suite, suite.run(), "common.py:4")


def test_a_bad_condition_asked_through_the_package(suite):
    suite.write("test_it.py", PASSING + "import asbuilt\ndef test_it(): asbuilt.has('mlk')")
    assert_refused(suite, suite.run(package=None), "test_it.py:3")


def test_an_error_that_the_suite_handles_ends_no_run(suite):
    handled = """
try:
    has("mkl")
except AsbuiltError:
    def test_it():
        with pytest.raises(AsbuiltError, match="did you mean"):
            has("mlk")
"""
    suite.write("test_it.py", IMPORTS + handled)
    result = suite.run(package=None)
    assert (result.code, result.outcomes) == (0, {"test_it": "passed"})


def test_markers_that_are_added_while_a_test_runs(suite):
    suite.write(
        "test_it.py",
        """
        import pytest

        @pytest.fixture
        def hangs(request): request.applymarker(pytest.mark.skip_on("mkl", reason="r"))

        def expect(request, words): request.applymarker(pytest.mark.xfail_on(words, reason="r"))

        def test_skipped(hangs): assert False
        def test_known(request): assert expect(request, "mkl")
        def test_mended(request): expect(request, "mkl")
        def test_other_build(request): expect(request, "acl")
        def test_typo(request): expect(request, "mlk")
        """,
    )
    result = suite.run()
    assert list(result.outcomes.values()) == ["skipped", "xfailed", "failure", "passed", "failure"]
    assert "test_it.py:6: unknown word 'mlk'" in result.text


def test_a_retry_runs_a_wider_fixture_that_failed_again(suite):
    suite.write(
        "test_it.py",
        """
        import unittest
        import pytest

        CALLS = []

        def fail_once(name):
            CALLS.append(name)
            assert CALLS.count(name) > 1

        @pytest.fixture(scope="session")
        def sound(): CALLS.append("sound")

        @pytest.fixture(scope="module")
        def server(sound): fail_once("server")

        def test_flaky_fixture(server): pass

        class TestIt(unittest.TestCase):
            @classmethod
            def setUpClass(cls): fail_once("class")
            def test_flaky_class(self): pass
            def test_next(self): pass

        def test_last(server): assert CALLS == ["sound", "server", "server", "class", "class"]
        """,
    )
    result = suite.run(suite.expect((["test_flaky*"], "flaky")))
    assert (result.code, result.counts["passed"], result.counts["rerun"]) == (0, 4, 2)


def test_a_file_outside_the_suite_given_after_a_space(suite):
    suite.write("test_it.py", PASSING)
    flag = suite.expect((["test_gone.py"], "skip"))
    result = suite.run(*flag.split("=", 1))
    assert "pytest did not read pytest.ini" in result.text
    assert f"write {flag}" in result.text
    assert "'test_gone.py' matches no collected test" in result.text
    assert "did not read" not in suite.run(*flag.split("=", 1), "test_it.py").text


def test_written_entries_do_not_name_the_folders_above_the_suite(either):
    either.write("test_it.py", "def test_it(): assert False")
    file = either.write("../expect.toml", "# kept\n")
    either.run("--asbuilt-write-failures", str(file))
    assert file.read_text().startswith('# kept\n\n[[expect]]\ntests = ["test_it.py::test_it"]')
