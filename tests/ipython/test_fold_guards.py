"""Existing groups, row orders and results survive a pickle, a new fold command and a failed run."""

import pickle

import numpy as np
import pytest

from nbshake import InputError, make_folds


def test_unpickled_folds_refuse_sorted_frame(train):
    folds = make_folds(train, group="user")
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(folds))))
    assert loaded.assign(data=train).equals(folds.assign())
    sorted_data = train.sort_values("b", ignore_index=True)
    with pytest.raises(InputError, match="another order"):
        loaded.assign(data=sorted_data)
    with pytest.raises(InputError, match="another order"):
        loaded.split(sorted_data[["a", "b"]])


@pytest.mark.parametrize("cell", ["%folds train --seed 1 --to fold", "%%folds train --group site\npass"])
def test_new_folds_refuse_to_divide_existing_groups(shell, train, cell):
    train["site"] = np.random.default_rng(1).integers(20, size=len(train))
    expected = shell.execute_cell("%folds train --group user --to fold").fold
    with pytest.raises(InputError, match="Add --group user,"):
        shell.execute_cell(cell)
    assert train.fold.tolist() == expected.tolist()
    shell.execute_cell("%folds train --group site --to fold")
    assert train.groupby("site").fold.nunique().max() == 1
    shell.execute_cell("%folds train --group False --to fold")
    assert train.groupby("site").fold.nunique().max() > 1


def test_failed_rerun_keeps_previous_complete_oof(shell, train, capsys):
    shell.execute_cell("%%folds train -k 3 --oof m\nvalid.a")
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            shell.execute_cell("%%folds train -k 3 --oof m\n1 / (1 - int(fold))\nvalid.b")
    np.testing.assert_array_equal(shell.user_ns["m_previous"], train.a)
    assert "m_previous_2" not in shell.user_ns
    assert "kept in the variable m_previous." in capsys.readouterr().out
