import pytest

from nbshake._data.fold_names import contains_fold_word, is_fold_word


@pytest.mark.parametrize("name", ["fold", "FOLD", "folds", "kfold", "KFold", "k_fold", "cv_fold", "foldId", "fold_idx"])
def test_is_fold_word_accepts_conventional_names(name):
    assert is_fold_word(name)
    assert contains_fold_word(name)


@pytest.mark.parametrize("name", ["fold0", "lgb_5fold", "xgb_kfold", "groupFold", "sgkfold"])
def test_is_fold_word_rejects_possible_model_names(name):
    assert not is_fold_word(name)
    assert contains_fold_word(name)


@pytest.mark.parametrize("name", ["scaffold", "folder", "manifold", "unfold", 0, ("fold", "a")])
def test_contains_fold_word_rejects_other_words(name):
    assert not contains_fold_word(name)
