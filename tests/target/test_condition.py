import pytest

from asbuilt.target import Condition, ConditionError, Target


def holds(condition, target, **known):
    return Condition.parse(condition).holds(Target.parse(target), **known)


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        ("linux and cuda >= 12.3 and not mkl", "linux-cuda12.6-openblas", "linux-cuda12.6-mkl"),
        ("mkl or linux and cuda", "mkl", "linux"),
        ("(mkl or linux) and cuda", "mkl-cuda", "mkl"),
        ("not mkl and linux", "linux", "mkl"),
        ("NOT (Mkl OR acl)", "openblas", "acl"),
        ("unix", "macos", "windows"),
        ("cpu", "cpu", "linux"),
        ("osx-arm64", "macos-aarch64", "macos-x86_64"),
        ("mkldnn", "onednn", "no_onednn"),
        ("no_mkl", "openblas", "mkl"),
        ("cu126", "cuda12.6.3", "cuda12.8"),
        ("cuda12", "cuda12.6", "rocm"),
        ("rocm7", "rocm7.0", "rocm6.4"),
        ("glibc2.28", "glibc2.28", "glibc2.17"),
        ("sm75", "t4", "a100"),
        ("sm75", "sm75-sm80", "ptx75"),
        ("t4", "sm75", "sm70"),
        ("sm90", "sm90a", "cuda"),
        ("sm90a", "sm90a", "sm90"),
        ("sm110", "sm101", "sm100"),
        ("ptx90", "9.0+PTX", "sm90"),
        ("gfx942", "mi300x", "gfx90a"),
        ("mi250", "gfx90a", "mi300x"),
        ("cuda>=12.3", "cuda12.3", "cuda12.2"),
        ("cuda >= 12.3", "cuda13", "cuda11"),
        ("cuda >= 12.0", "cuda12", "cuda11.8"),
        ("cuda < 12.10", "cuda12.9", "cuda13.0"),
        ("cuda > 12", "cuda13.0", "cuda12.9"),
        ("cuda <= 12", "cuda12.9", "cuda13.0"),
        ("cuda < 12.3", "cuda11.8", "cpu"),
        ("cuda != 12", "cuda13.0", "rocm7.0"),
        ("rocm >= 6.4", "rocm7.0", "cuda12.6"),
        ("glibc < 2.28", "glibc2.17", "windows"),
        ("macos >= 11", "macos11.0", "macos10.15"),
        ("driver >= 550", "driver550.54", "driver535"),
        ("sm >= 80", "sm75-sm80", "t4"),
        ("sm < 8.0", "sm75-sm80", "ptx80"),
        ("sm != 80", "sm75", "sm75-sm80"),
        ("sm < 80", "v100", "cpu"),
        ("true and mkl or false", "mkl", "acl"),
    ],
)
def test_meaning(condition, yes, no):
    assert holds(condition, yes) is True
    assert holds(condition, no) is False


def test_python():
    assert holds("python >= 3.10 and python3.12", "cpu", python=(3, 12, 1))
    assert not holds("python > 3.12", "cpu", python=(3, 12, 1))


@pytest.mark.parametrize(
    ("condition", "target", "reason"),
    [
        ("cuda >= 12.3", "cuda", "cuda version is not known"),
        ("not cuda < 12.3", "sm80", "cuda version is not known"),
        ("cuda12.6", "cuda", "cuda version is not known"),
        ("cuda >= 12.3", "cuda12", "known only as 12"),
        ("cuda == 12.0", "cuda12", "known only as 12"),
        ("glibc >= 2.28", "linux", "glibc version is not known"),
        ("sm >= 80", "cuda12.6", "names no architecture"),
        ("python >= 3.10", "cpu", "python version is not known"),
    ],
)
def test_an_unknown_version_never_counts_as_zero(condition, target, reason):
    with pytest.raises(ConditionError, match=f"cannot decide '{condition}'.*{reason}"):
        holds(condition, target)


def test_and_and_or_stop_at_the_answer():
    assert not holds("mkl and cuda >= 12.3", "cuda")
    assert holds("cuda or cuda >= 12.3", "cuda")


def test_a_typo_is_underlined_even_where_it_would_never_be_reached():
    with pytest.raises(ConditionError) as caught:
        Condition.parse("true or\nlinux-mlk")
    assert str(caught.value).splitlines() == [
        "unknown word 'mlk'; did you mean 'mkl'?",
        "  true or linux-mlk",
        "                ^^^",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ", "empty"),
        ("linux and", "expected a token, found the end"),
        ("linux mkl", "expected 'and' or 'or'"),
        ("(linux", "or ')'"),
        ("linux)", "found ')'"),
        ("linux && mkl", "did you mean 'and'"),
        ("!mkl", "did you mean 'not'"),
        ("cuda = 12", "did you mean '=='"),
        ("cuda >= twelve", "such as 12.3"),
        ("cuda >= 126", "such as 12.3"),
        ("python >= 312", "such as 3.12"),
        ("sm >= 8", "such as 80"),
        ("mkl >= 2024", "cannot be compared"),
        ("python", "needs a comparison"),
        ("host.sm", "needs a comparison"),
        ("host", "unknown word"),
        ("host.avx521f", "did you mean 'host.avx512f'"),
        ("avx2", "did you mean 'host.avx2'"),
        ("gpu", "did you mean 'host.gpu'"),
        ("user_context", "unknown word"),
        ("sm81", "no GPU has"),
        ("cpu-sm80", "contradicts"),
        ("(" * 5000, "nested too deeply"),
        ("not " * 5000 + "mkl", "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_conditions(text, reason):
    with pytest.raises(ConditionError) as caught:
        Condition.parse(text)
    assert reason in str(caught.value).splitlines()[0]


def test_it_prints_tidily():
    assert str(Condition.parse("((Linux)and(cuda>=12.3))or not(mkl or acl)")) == (
        "linux and cuda >= 12.3 or not (mkl or acl)"
    )


def test_asks_host():
    assert Condition.parse("mkl and not (acl or host.bf16)").asks_host
    assert Condition.parse("host.sm >= 80").asks_host
    assert not Condition.parse("cuda and sm >= 80").asks_host
