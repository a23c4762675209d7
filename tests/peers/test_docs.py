import torch
from samples import samples, write_models

import tensoryard as ty


def test_the_first_python_sample_runs(tmp_path, monkeypatch, capsys):
    ty.configure({"devices": "cpu"})
    write_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"table": torch.randn(9, 8), "timestep": torch.randn(2, 72), "x": torch.randn(3, 256)}
    exec(samples("python")[0].text, names)
    assert torch.equal(names["shift"], names["table"][0] + names["timestep"][:, :8])
    assert "run linear on cpu" in capsys.readouterr().out
