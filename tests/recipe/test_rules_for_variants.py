"""sibling-pin and cuda-coverage."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asbuilt.recipe.rules.sibling_pin import can_match

SIBLINGS = """
    outputs:
      - name: core
        build:
          number: 7
          string: cuda{{ cuda_compiler_version | replace(".", "") }}_{{ blas_impl }}_h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
      - name: plain
      - name: all
        requirements:
          run:
            - PIN
"""
CUDA = """
    requirements:
      build:
        - {{ compiler("cxx") }}
        - {{ compiler("cuda") }}  # [cuda_compiler_version != "None"]
"""


@pytest.mark.parametrize(
    "pin", ["core 1.2=cuda_*", "core * *_8", "core 1.2.* *_hxyz*", "core[build=cpu*]", "plain * cuda*"]
)
def test_a_pin_that_no_sibling_matches(found, pin):
    assert found(SIBLINGS.replace("PIN", f'"{pin}"')) == ["error sibling-pin meta.yaml:12"]


@pytest.mark.parametrize(
    "pin",
    ["core 1.2 cuda*_{{ blas_impl }}_*_7", "core =1.2=*_hab*", "core 0.9 old*", "plain 1.2 *_0", "other * x*", "core"],
)
def test_a_pin_that_can_be_met(found, pin):
    assert found(SIBLINGS.replace("PIN", pin)) == []


def test_a_v1_pin(found):
    recipe = """
        recipe: {name: widget, version: "1.2"}
        outputs:
          - package: {name: core}
            build:
              string: ${{ blas_impl }}_h${{ hash }}_0
          - package: {name: all}
            requirements:
              run:
                - core ==1.2 ${{ blas_impl }}_*_0
    """
    assert found({"recipe.yaml": recipe}) == []
    assert found({"recipe.yaml": recipe.replace("*_0", "*_1")}) == ["error sibling-pin recipe.yaml:9"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab*", max_size=6), st.text("ab", max_size=6))
def test_globs_match_as_fnmatch_does(glob, string):
    assert can_match(glob, string) == fnmatchcase(string, glob)


@pytest.fixture
def cuda(found):
    def run(bash="make\n", batch="nmake\n", changes=None, recipe=CUDA):
        return found({"meta.yaml": recipe, "build.sh": bash, "bld.bat": batch}, changes)

    return run


BRANCHES = """
    case ${cuda_compiler_version} in
      None) ;;
      12.*) export TORCH_CUDA_ARCH_LIST="7.0;9.0+PTX" ;;
      OTHER
    esac
    make
"""


def test_a_version_without_a_branch(cuda, found):
    assert cuda(BRANCHES.replace("OTHER", "*) exit 1 ;;")) == ["error cuda-coverage build.sh:4"]
    assert found.report.findings[0].details[1:] == ("linux_aarch64_cuda13",)
    assert cuda(BRANCHES.replace("OTHER", "")) == ["error cuda-coverage build.sh:3"]
    assert cuda(BRANCHES.replace("OTHER", '13.0) TORCH_CUDA_ARCH_LIST="8.0" ;; *) exit 1 ;;')) == []


@pytest.mark.parametrize(
    "line",
    [
        'export TORCH_CUDA_ARCH_LIST="7.0 8.0"',
        'cmake -DCMAKE_CUDA_ARCHITECTURES="70-real;80"',
        "nvcc -gencode arch=compute_70,code=sm_70 a.cu",
        "export TF_CUDA_COMPUTE_CAPABILITIES=sm_70,compute_80",
    ],
)
def test_an_architecture_that_the_toolkit_dropped(cuda, found, line):
    assert cuda(f"cd src\n{line}\n") == ["error cuda-coverage build.sh:2"]
    assert "sm_70, which CUDA 13.0" in found.messages
    guarded = f"if [ ${{cuda_compiler_version%%.*}} -lt 13 ]; then {line}; else CUDAARCHS=80; fi\n"
    assert cuda(guarded) == []


def test_a_list_that_is_built_up_is_blamed_where_the_architecture_came_in(cuda):
    assert cuda('CUDAARCHS=70\nCUDAARCHS="$CUDAARCHS;80"\n') == ["error cuda-coverage build.sh:1"]
    assert cuda("CUDAARCHS=70\nCUDAARCHS=80\n") == []


def test_a_branch_that_cannot_be_decided_is_unchecked(cuda):
    script = "if nvcc --version | grep -q 12; then CUDAARCHS=70; else CUDAARCHS=80; fi\n"
    assert cuda(script) == ["unchecked cuda-coverage build.sh:1"]


def test_batch_branches_are_followed(cuda):
    script = """
        if "%cuda_compiler_version:~0,2%" == "12" (
          set "CUDAARCHS=80;120"
        ) else (
          exit /b 1
        )
    """
    assert cuda(batch=script) == ["error cuda-coverage bld.bat:2"]
    assert cuda(batch=script, changes={"win_64_cuda12": {"cuda_compiler_version": "12.9"}}) == []
    assert cuda(batch=script, changes={"win_64_cuda12": {"cuda_compiler_version": "13.0"}}) == [
        "error cuda-coverage bld.bat:4"
    ]


def test_branches_on_the_system_and_the_major_version_are_followed(cuda):
    script = """
        major=$(echo $cuda_compiler_version | cut -d. -f1)
        if [[ $OSTYPE == darwin* || $(uname) != Linux ]]; then make
        elif (( major >= 12 )); then CUDAARCHS=70
        fi
    """
    assert cuda(script) == ["error cuda-coverage build.sh:3"]


def test_a_list_in_script_env(cuda):
    recipe = CUDA + "    build:\n      script_env:\n        - TORCH_CUDA_ARCH_LIST=6.0;8.0\n"
    assert cuda(recipe=recipe) == ["error cuda-coverage meta.yaml:9"]


def test_a_host_compiler_that_nvcc_rejects(cuda):
    newer = {"linux_64_cuda12": {"cxx_compiler_version": "14"}}
    assert cuda(changes=newer) == ["error cuda-coverage meta.yaml:5"]
    assert cuda("NVCC_APPEND_FLAGS=-allow-unsupported-compiler make\n", changes=newer) == [
        "note cuda-coverage meta.yaml:5"
    ]
    assert cuda(changes={"win_64_cuda12": {"cxx_compiler": "vs2026"}}) == ["error cuda-coverage meta.yaml:5"]
    assert cuda() == []


def test_a_cuda_variant_without_the_compiler(cuda):
    only_unix = CUDA.replace('!= "None"', '!= "None" and unix')
    assert cuda(recipe=only_unix) == ["error cuda-coverage meta.yaml:1"]
    assert cuda(batch="set CUDAARCHS=80\nnmake\n", recipe=only_unix) == ["error cuda-coverage meta.yaml:1"]


def test_a_toolkit_newer_than_the_tables_is_unchecked(cuda):
    assert cuda(changes={"linux_64_cuda12": {"cuda_compiler_version": "99.0"}}) == [
        "unchecked cuda-coverage meta.yaml:None"
    ]
