import json
import os
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import autograd as ag
import nn


def test_the_file_is_plain_safetensors(tmp_path):
    nn.save({"w": np.array([[1.0, 2.0]])}, tmp_path / "w")
    content = (tmp_path / "w").read_bytes()
    (length,) = struct.unpack("<Q", content[:8])
    header = {"w": {"dtype": "F64", "shape": [1, 2], "data_offsets": [0, 16]}}
    assert json.loads(content[8 : 8 + length]) == header
    assert struct.unpack("<2d", content[8 + length :]) == (1.0, 2.0)


def test_arrays_come_back_whatever_their_layout(tmp_path):
    a = np.arange(6.0).reshape(2, 3)
    state = {"T": a.T, "strided": a[:, ::-2], "0-d": np.int64(7), "σ": a.astype(">f4"), "l": [1, 2]}
    nn.save(state | {"node": ag.Tensor(a)}, str(tmp_path / "w"))
    loaded = nn.load(str(tmp_path / "w"))
    assert_equal(loaded, state | {"node": a})
    assert loaded["0-d"].shape == ()


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("no space left")

    path = tmp_path / "w"
    nn.save({"w": [1.0]}, path)
    with pytest.raises(TypeError, match="'note'"):
        nn.save({"w": [2.0], "note": "text"}, path)
    with pytest.raises(TypeError, match="state_dict"):
        nn.save(nn.Linear(1, 1), path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        nn.save({"w": [2.0]}, path)
    assert_array_equal(nn.load(path)["w"], [1.0])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_over_a_file_keeps_its_links_and_permissions(tmp_path):
    path, link = tmp_path / "w", tmp_path / "latest"
    nn.save({"w": [1.0]}, path)
    path.chmod(0o600)
    link.symlink_to(path)
    nn.save({"w": [2.0]}, link)
    assert_array_equal(nn.load(path)["w"], [2.0])
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = tmp_path / "weights"
    nn.save(nn.Linear(2, 1).state_dict(), path)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="weights is truncated"):
            nn.load(path)


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        nn.save({}, tmp_path / "absent" / "w")
    with pytest.raises(OSError, match="is not a file"):
        nn.save({}, tmp_path)


def test_a_checkpoint_of_several_dicts_comes_back_as_it_was(tmp_path):
    checkpoint = {
        "model": nn.Linear(2, 2).state_dict(),
        "no weights": nn.ReLU().state_dict(),
        "a/b": {"c.d": {"é": [1.5, 2.5]}},
        "epoch": 3,
    }
    nn.save(checkpoint, tmp_path / "w")
    loaded = nn.load(tmp_path / "w")
    assert_equal(loaded, checkpoint)
    assert list(range(loaded["epoch"], 5)) == [3, 4]
    nn.save({"a/b": 1.0}, tmp_path / "w")
    assert_equal(nn.load(tmp_path / "w"), {"a/b": 1.0})


def test_a_checkpoint_that_a_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="two arrays would have the name 'a/b'"):
        nn.save({"a": {"b": 1}, "a/b": 2}, tmp_path / "w")
    with pytest.raises(TypeError, match=r"'config/name'.*strings"):
        nn.save({"config": {"name": "small"}}, tmp_path / "w")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("layout", ["{", "[]", '{"a": "absent"}', '{"a": 1}', '"w"'])
def test_a_checkpoint_whose_list_of_arrays_is_damaged_is_refused(tmp_path, layout):
    from safetensors.numpy import save_file

    save_file({"w": np.ones(2)}, tmp_path / "w", {"glassgrad.layout": layout})
    with pytest.raises(ValueError, match="do not match its list"):
        nn.load(tmp_path / "w")


@pytest.mark.parametrize(("name", "error"), [("__metadata__", ValueError), (0, TypeError)])
def test_a_name_that_a_file_cannot_hold_is_refused(tmp_path, name, error):
    nn.save({"w": [1.0]}, tmp_path / "w")
    with pytest.raises(error, match=f"save: .*{name}"):
        nn.save({"w": [2.0], name: [3.0]}, tmp_path / "w")
    assert_equal(nn.load(tmp_path / "w"), {"w": [1.0]})


def test_bfloat16_arrives_as_float32(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}}).encode()
    numbers = struct.pack("<3H", 0x3F80, 0xC049, 0x7F00)  # the upper halves of float32s
    (tmp_path / "w").write_bytes(struct.pack("<Q", len(header)) + header + numbers)
    assert_array_equal(
        nn.load(tmp_path / "w")["w"], np.float32([1, -3.140625, 2.0**127]), strict=True
    )


def test_loaded_arrays_do_not_depend_on_the_file(tmp_path):
    nn.save({"w": np.ones(5000)}, tmp_path / "w")
    loaded = nn.load(tmp_path / "w")
    with (tmp_path / "w").open("r+b") as file:
        file.write(bytes(40000))
    assert_array_equal(loaded["w"], 1)


def test_a_number_too_large_to_store_is_named(tmp_path):
    state = np.random.default_rng(0).bit_generator.state["state"]
    with pytest.raises(ValueError, match="'random/state' holds a whole number that needs over 64"):
        nn.save({"random": state}, tmp_path / "w")
    assert not list(tmp_path.iterdir())
