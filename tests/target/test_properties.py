from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from asbuilt.target import BLAS_NAMES, FEATURES, Condition, ConditionError, Target, TargetError
from asbuilt.target.gpus import known_gpus

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])

PLATFORMS = ["linux", "windows", "osx", "linux-64", "x86-64", "arm64", "glibc2.28", "macos11", "manylinux2014"]
NVIDIA = ["cuda", "cu12", "cuda12.8", "sm80", "sm_90a", "sm190", "ptx75", "8.6+PTX", "cc80", "driver570.86", "a100"]
AMD = ["rocm", "rocm7.0", "gfx90a", "gfx1100", "gfx10-3-generic", "gfx11-generic", "mi300x"]
LIBRARIES = [*BLAS_NAMES, *FEATURES, "no_mkl", "no_magma", "mkldnn"]
WORDS = PLATFORMS + NVIDIA + AMD + LIBRARIES
PIECES = [*WORDS, *"-;,:+._ ()<>=!0189af\n", " and ", " or ", "not ", ">=", "sm", "gfx", "no_", "64", "real", "python"]

token_lists = st.one_of(
    st.lists(st.sampled_from(words), min_size=1, max_size=6)
    for words in (WORDS, [*NVIDIA, "linux-64", "mkl", "cudnn"], [*AMD, "glibc2.28", "no_mkl"], list(known_gpus()))
)
any_text = st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
FULL = Target.parse("linux-x86_64-cuda12.8.1-sm80-sm90a-driver570.86-mkl-onednn-glibc2.28")


def outcome(text):
    try:
        return Target.parse(text)
    except TargetError:
        return None


def joined(word, parts):
    answers = [answer for _, answer in parts]
    return f"({f' {word} '.join(text for text, _ in parts)})", all(answers) if word == "and" else any(answers)


# Each is a condition's text with the answer that it must give for FULL.
conditions = st.recursive(
    st.sampled_from(
        [(text, True) for text in ("linux-64", "unix", "cuda>=12.3", "a100", "sm > 8.6", "no_acl", "true")]
        + [(text, False) for text in ("osx", "rocm < 7", "cu118", "ptx90", "glibc != 2.28", "openblas")]
    ),
    lambda inner: (
        inner.map(lambda part: (f"not {part[0]}", not part[1]))
        | st.builds(joined, st.sampled_from(["and", "or"]), st.lists(inner, min_size=1, max_size=3))
    ),
    max_leaves=8,
)


@quick
@given(token_lists, st.randoms(use_true_random=False))
def test_order_and_case_do_not_matter_and_the_canonical_form_parses_back(tokens, random):
    target = outcome("-".join(tokens))
    shuffled = [random.choice([str.upper, str.title, str.lower])(token) for token in random.sample(tokens, len(tokens))]
    assert outcome("-".join(shuffled)) == target
    if target:
        assert Target.parse(str(target)) == target


@quick
@given(token_lists)
def test_a_target_meets_each_of_its_own_tokens(tokens):
    if target := outcome("-".join(tokens)):
        assert Condition.parse(" and ".join(tokens)).holds(target)


@settings(quick, max_examples=200)
@given(any_text)
def test_any_text_is_a_target_or_a_tidy_error(text):
    try:
        target = Target.parse(text)
    except TargetError as error:
        lines = str(error).splitlines()
    else:
        lines = [str(target)]
        assert Target.parse(str(target)) == target
    assert len(lines) in (1, 3)


@quick
@given(conditions)
def test_conditions_follow_logic_and_parse_back(case):
    text, answer = case
    condition = Condition.parse(text)
    assert condition.holds(FULL) is answer
    assert Condition.parse(str(condition)) == condition
    assert Condition.parse(text.upper()) == condition


@settings(quick, max_examples=200)
@given(any_text)
def test_any_text_is_a_condition_or_a_tidy_error(text):
    try:
        condition = Condition.parse(text)
        condition.holds(FULL, python=(3, 12, 0))
    except ConditionError as error:
        lines = str(error).splitlines()
    else:
        lines = [str(condition)]
        assert Condition.parse(str(condition)) == condition
    assert len(lines) in (1, 3)
