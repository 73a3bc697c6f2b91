import json
import random
from itertools import combinations

import pytest
from report.reports import broken_wheel, mapped, valid_report
from samples import calling, cc, defining, fatbin, gpu_library, hip_bundle, holding, wheel

from asbuilt.report.html.graph import MOST_BOXES, graph_of
from asbuilt.report.html.grid import grid_of


def map_of(path, target=None):
    (drawn,) = valid_report(json.loads(json.dumps(mapped(path, target).to_json())))["maps"].values()
    return drawn


def edges(drawn):
    names = [node["name"] for node in drawn["nodes"]]
    return {(names[e["from"]], names[e["to"]]): e["fault"] and tuple(e["fault"].values()) for e in drawn["edges"]}


def fits(drawn):
    return {library["path"].rpartition("/")[2]: library["fits"] for library in drawn["libraries"]}


def test_only_the_edge_to_the_missing_library_is_broken(tmp_path):
    drawn = map_of(broken_wheel(tmp_path))
    missing = ("missing-library", "error", "cannot be found")
    assert edges(drawn) == {("libmain.so", "libmid.so"): None, ("libmid.so", "libgone.so"): missing}
    assert drawn["system"] == ["libc.so.6"]


def test_the_grid_has_sizes_and_says_what_runs(tmp_path):
    drawn = map_of(broken_wheel(tmp_path), "sm75-rtx3090")
    columns = [(one["name"], one["wanted"]) for one in drawn["architectures"]]
    assert columns == [("rtx3090 (sm_86)", True), ("sm_75", True), ("sm_80", False)]
    assert fits(drawn)["liblinalg.so"] == {"sm_75": "none", "rtx3090 (sm_86)": "exact"}
    linalg, main = sorted(drawn["libraries"], key=lambda library: library["path"])
    assert main["sizes"]["sm_80"] == 2 * linalg["sizes"]["sm_80"] > 0


@pytest.mark.parametrize("target", [None, "cpu", "cuda", "mkl", "ptx90", "rocm", "mi300x"])
def test_a_target_that_names_none_of_its_gpus_judges_nothing(tmp_path, target):
    assert fits(map_of(gpu_library(tmp_path / "liba.so", fatbin("sm_80")), target)) == {"liba.so": {}}


def test_a_gap_and_ptx_are_told_from_code_that_runs(tmp_path):
    gpu_library(tmp_path / "w/libgap.so", fatbin("sm_100"), fatbin("sm_80"))
    gpu_library(tmp_path / "w/libptx.so", fatbin("sm_90", "compute_90"))
    drawn = map_of(tmp_path / "w", "sm100")
    assert fits(drawn) == {"libgap.so": {"sm_100": "partly"}, "libptx.so": {"sm_100": "just in time"}}
    assert [one["name"] for one in drawn["architectures"]] == ["sm_80", "sm_90", "sm_100", "compute_90"]


def test_amd_architectures_are_in_their_order(tmp_path):
    library = cc(tmp_path / "liba.so", holding(hip_bundle("gfx1100", "gfx90a", "gfx942"), ".hip_fatbin"))
    assert [one["name"] for one in map_of(library)["architectures"]] == ["gfx90a", "gfx942", "gfx1100"]


def test_a_variant_that_is_not_needed_is_not_marked(tmp_path):
    gpu_library(tmp_path / "w/libx_cuda118.so", fatbin("sm_80", cuda=118))
    gpu_library(tmp_path / "w/libx_cuda128.so", fatbin("sm_100", cuda=128))
    drawn = map_of(tmp_path / "w", "sm100")
    assert fits(drawn) == {"libx_cuda118.so": {}, "libx_cuda128.so": {"sm_100": "exact"}}
    assert sorted(row.cells[-1].verdict for row in grid_of(drawn).rows) == ["not judged", "✓ runs"]


def test_a_library_of_a_dependency_that_was_not_given_is_no_fault(tmp_path):
    cc(tmp_path / "w/demo/liba.so", needs=[cc(tmp_path / "libcublas.so.12")])
    drawn = map_of(wheel(tmp_path / "w", requires=["nvidia-cublas-cu12"]))
    assert edges(drawn) == {("liba.so", "libcublas.so.12"): None}
    assert [drawn["nodes"][1][key] for key in ("kind", "source")] == ["not given", "nvidia-cublas-cu12"]


def test_a_stub_and_a_lacking_version_break_edges_to_libraries_that_are_found(tmp_path):
    def versioned(folder, version):
        (tmp_path / "v.map").write_text(f"{version} {{ global: f; }};")
        return cc(tmp_path / folder / "libdep.so", defining("f"), f"-Wl,--version-script={tmp_path}/v.map")

    needs = [versioned("new", "V2"), cc(tmp_path / "w/stubs/libcuda.so.1")]
    versioned("w", "V1")
    cc(tmp_path / "w/liba.so", calling("f"), needs=needs, runpath="$ORIGIN:$ORIGIN/stubs")
    assert edges(map_of(tmp_path / "w")) == {
        ("liba.so", "libdep.so"): ("undefined-symbol", "error", "lacks 1 symbol"),
        ("liba.so", "libcuda.so.1"): ("stub-library", "error", "is a link-time stub"),
    }


def test_a_fault_in_a_library_outside_is_shown_with_the_way_to_it(tmp_path):
    far = cc(tmp_path / "site/libfar.so", needs=[cc(tmp_path / "gone/libgone.so")])
    near = cc(tmp_path / "site/libnear.so", needs=[far, cc(tmp_path / "site/libfine.so")], runpath="$ORIGIN")
    cc(tmp_path / "w/liba.so", needs=[near], runpath=str(tmp_path / "site"))
    found = {edge: bool(fault) for edge, fault in edges(map_of(tmp_path / "w")).items()}
    assert found == {("liba.so", "libnear.so"): 0, ("libnear.so", "libfar.so"): 0, ("libfar.so", "libgone.so"): 1}


def made_up(count, pairs, broken=()):
    fault = {"rule": "missing-library", "severity": "error", "why": "cannot be found"}
    return {
        "nodes": [{"name": f"lib{n}.so", "path": f"lib{n}.so", "kind": "own", "source": None} for n in range(count)],
        "edges": [{"from": a, "to": b, "fault": fault if (a, b) in broken else None} for a, b in pairs],
        "system": [],
    }


def test_an_implied_edge_is_left_out_unless_it_is_broken():
    triangle = [(0, 1), (1, 2), (0, 2)]
    assert [len(graph_of(made_up(3, triangle, broken)).links) for broken in ([], [(0, 2)], [(1, 2)])] == [2, 3, 3]


def test_libraries_with_the_same_neighbours_share_a_box():
    graph = graph_of(made_up(6, [(number, 0) for number in range(1, 6)]))
    assert [node.lines for node in graph.nodes.values()] == [["lib0.so"], ["lib1.so", "lib2.so", "and 3 more"]]


@pytest.mark.parametrize("count", [2, 5, 12, 40, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_any_graph_keeps_its_fault_and_no_boxes_overlap(count, seed):
    chance = random.Random(seed)
    pairs = {(0, 1)} | {(chance.randrange(count), chance.randrange(count)) for _ in range(2 * count)}
    graph = graph_of(made_up(count, sorted(pairs), [(0, 1)]))
    assert [(link.start, link.end) for link in graph.links if link.tone] == [(0, 1)]
    assert len(graph.nodes) <= MOST_BOXES
    assert (graph.left_out > 0) == (count > MOST_BOXES)
    for a, b in combinations([node.box for node in graph.nodes.values()], 2):
        assert abs(a.y - b.y) >= (a.height + b.height) / 2 or a.x + a.width < b.x or b.x + b.width < a.x
