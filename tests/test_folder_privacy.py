"""A design's folder holds none of the user's rows unless asked, and `predict -o` destroys nothing."""

import json

import numpy as np
import pytest
from networks import mlp, normal_rows, random_layers, table

import netlathe

ROWS = normal_rows(300, 6)
MODEL = mlp(random_layers([6, 8, 3], seed=4), 3)


def nearest(folder):
    """The least distance from a test vector to one of the rows."""
    vectors = folder.design.input.decode(folder.vectors)
    return np.abs(vectors[:, None] - ROWS).max(axis=2).min()


@pytest.mark.parametrize("keep", [False, True])
def test_vectors_are_made_up_unless_rows_are_kept(keep, tmp_path):
    core = netlathe.generate(MODEL, data=ROWS, reloadable=True, keep_rows=keep, output=tmp_path / "core")
    loaded = netlathe.image(core, MODEL, data=ROWS, keep_rows=keep, output=tmp_path / "image")
    for folder in (core, loaded):
        assert nearest(folder) < 0.04 if keep else nearest(folder) > 0.06
        assert set(folder.expected[:, 0]) == set(MODEL.classes(ROWS))


@pytest.mark.parametrize("keep", [False, True])
def test_a_model_s_own_rows_stay_out_of_the_folder(keep, tmp_path):
    model = netlathe.train("mlp", table(ROWS, y=ROWS.sum(axis=1)), target="y", hidden=0, keep_rows=True).model
    core = netlathe.generate(model, keep_rows=keep, output=tmp_path)
    assert bool(json.loads((tmp_path / "float-model.json").read_text()).get("examples")) == keep
    assert (nearest(core) < 0.04) == keep


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return netlathe.generate(MODEL, data=ROWS, output=tmp_path_factory.mktemp("core"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.keras", b"PK\x03\x04"),
        ("weights.bin", bytes(range(256))),
        ("notes.txt", b"class notes\n"),
        ("train.csv", b"class,width\n1,2\n"),
        ("blank first line", b"\nclass\n"),
    ],
)
def test_results_replace_no_other_file(name, content, core, tmp_path):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "link.csv").symlink_to(tmp_path / name)
    for output in (name, "link.csv"):
        with pytest.raises(netlathe.InputError, match="-o"):
            netlathe.predict(core, ROWS, output=tmp_path / output)
    assert (tmp_path / name).read_bytes() == content


def test_results_replace_no_file_of_any_design(core):
    with pytest.raises(netlathe.InputError, match="belongs to the design"):
        netlathe.predict(MODEL, ROWS, output=core.path / "datasheet.md")


def test_results_replace_earlier_results(core):
    output = core.path / "answers.csv"
    netlathe.predict(MODEL, ROWS, scores=True, output=output)
    latest = netlathe.predict(core, ROWS[:2], output=output)
    assert output.read_text().split() == ["class", *map(str, latest["class"])]
