import json

import polars as pl
import pytest
from fuzz import mutated_model, try_model
from helpers import (
    ROOT,
    TEST,
    TRAIN,
    assert_holds,
    assert_matches,
    gaussian,
    refusal,
    still_holding,
)

import linmod
from linmod import limits

SAVED = ROOT / "tests" / "saved"

# Between them they fill every part of the file. The files in tests/saved were made by such calls.
MODELS = {
    "selected": lambda: (
        linmod.select(
            "log(y) ~ poly(x, 2) * g + lump(site, 10) + scale(z) + gap + v + offset(I(u/100))",
            TRAIN,
            keep=["gap", "lump(site, 10)"],
            weights="w",
            cluster="fold",
            missing="indicate",
            holdout=0.2,
            na=-999,
        ).model
    ),
    "aliased": lambda: linmod.fit("y ~ 0 + f + x + I(2 * x) + gap + flag", TRAIN, se="HC3"),
}


def behaviour(model):
    table = model.predict_table(TEST, interval="prediction").to_dict(as_series=False)
    results = (model.anova(), model.drop1(), model.evaluate(TEST), model.diagnose(TRAIN))
    summary = {
        key: value
        for key, value in model.to_dict().items()
        if key not in ("evaluation", "verdicts")
    }
    return [table, summary, *(result.to_dict() for result in results)]


def answers_of(model):
    return {
        "model": model.to_dict(),
        "verdicts": model.to_dict()["verdicts"],
        "anova": model.anova().to_dict()["terms"],
        "drop1": model.drop1().to_dict()["terms"],
        "evaluation": model.evaluate(TEST).to_dict(),
        "diagnosis": model.diagnose(TRAIN).to_dict(),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_same_to_the_bit(name, tmp_path):
    model = MODELS[name]()
    model.save(tmp_path / "model.json")
    content = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(content, indent=2, sort_keys=True))
    assert behaviour(linmod.load(tmp_path / "model.json")) == behaviour(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_every_format_version_opens_whole(name, version, tmp_path):
    """Beside each file are the predictions and other answers of the version that wrote it."""
    old = linmod.load(SAVED / f"{name}-v{version}.json")
    then = pl.read_csv(SAVED / f"{name}-v{version}.csv").to_dict(as_series=False)
    now = old.predict_table(TEST, interval="prediction").head(12).to_dict(as_series=False)
    assert now["fit"] == then["fit"]  # summed in a fixed order, so to the bit on any processor
    assert_matches(now, then, 1e-12)
    answers = json.loads((SAVED / f"{name}-v{version}.answers").read_text())
    if version < 3:  # which tested several columns on five clusters
        answers |= {key: still_holding(answers[key], "p_value") for key in ("anova", "drop1")}
    # Older versions took clustered test rows as independent, and scaled interactions otherwise.
    mended = ["standardized", "spearman_p_value", "pearson_p_value"] * (version < 3)
    assert_matches(answers_of(old), still_holding(answers, *mended), 1e-8)
    old.save(tmp_path / "again.json")
    assert behaviour(linmod.load(tmp_path / "again.json")) == behaviour(old)


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for rows in (1000, 100_000):
        linmod.fit("y", gaussian(rows, 5)).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert max(sizes) < 9000
    assert sizes[1] < 1.02 * sizes[0]


def test_the_docs_list_every_key(tmp_path):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(
                *(keys(item) for key, item in value.items() if key != "learned")
            )
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    page = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8")
    for make in MODELS.values():
        make().save(tmp_path / "model.json")
        found = keys(json.loads((tmp_path / "model.json").read_text()))
        assert sorted(key for key in found if f"`{key}`" not in page) == []


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], ["damaged"]),
        (lambda text: text.replace('"rss": ', '"rss": 1'), ["damaged", "checksum"]),
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 99'),
            ["99", "Upgrade"],
        ),
        (lambda text: "[" * 100_000, ["damaged"]),
        (lambda text: "{}", ["no linmod model"]),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(damage, words, tmp_path):
    (tmp_path / "bad.json").write_text(damage((SAVED / "aliased-v1.json").read_text()))
    assert_holds(refusal(linmod.load, tmp_path / "bad.json"), "bad.json", *words)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(limits.MODEL_FILE_BYTES + 1)
    assert "larger" in refusal(linmod.load, tmp_path / "huge.json")


@pytest.mark.slow
def test_a_file_with_a_mended_checksum_works_or_is_refused(tmp_path):
    outcomes = {try_model(mutated_model(seed), tmp_path) for seed in range(150)}
    assert outcomes == {"result", "refusal"}
