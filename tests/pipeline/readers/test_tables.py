"""CSV and Parquet tables: columns, episode ends, and files as people save them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers import columns, tables
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import read_log, read_logs

# Three episodes of three steps: a fall, a timeout and a fall.
STATES = np.random.default_rng(0).integers(-999, 999, (3, 4, 12)) / 8
OBSERVATIONS, FOLLOWING = STATES[:, :-1].reshape(9, 12), STATES[:, 1:].reshape(9, 12)
ROWS = np.arange(9)
FELL, REWARDS = np.isin(ROWS, [2, 8]), np.where(ROWS < 7, 1, 0.4)
OBS = [f"obs_{index}" for index in range(12)]


def table():
    frame = pd.DataFrame({"episode": ROWS // 3 + 9, "step": ROWS % 3})
    frame[OBS] = OBSERVATIONS
    return frame.assign(action=ROWS % 2, reward=REWARDS, terminated=FELL, truncated=ROWS == 5)


def with_final_rows():
    finals = pd.DataFrame(STATES[:, -1], columns=OBS).assign(episode=[9, 10, 11], step=3)
    return pd.concat([table(), finals]).sort_values(["episode", "step"])


def csv(frame, **options):
    frame.to_csv("log.csv", index=False, **options)
    return "log.csv"


def parquet(frame):
    frame.to_parquet("log.parquet")
    return "log.parquet"


def typed(text):
    Path("log.csv").write_bytes(text.encode())
    return "log.csv"


def read(source, **options):
    return read_log(source, ReadOptions(**options))


def assert_clean(log, *, final_states=False):
    """Without `final_states`, the timeout's last row has no next state."""
    kept, data = final_states | (ROWS != 5), log.transitions
    np.testing.assert_array_equal(data.observations, OBSERVATIONS[kept])
    np.testing.assert_array_equal(data.actions[:, 0], ROWS[kept] % 2)
    np.testing.assert_array_equal(data.rewards, REWARDS[kept])
    np.testing.assert_array_equal(data.terminated, FELL[kept])
    np.testing.assert_array_equal(data.episodes, ROWS[kept] // 3)
    known = final_states | ~FELL[kept]
    np.testing.assert_array_equal(data.next_observations[known], FOLLOWING[kept][known])
    np.testing.assert_array_equal(log.starts, STATES[:, 0])
    assert log.dropped == (0 if final_states else 1)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    return line


@pytest.fixture(params=[csv, parquet, pd.DataFrame])
def write(request):
    return request.param


def test_rows_without_a_next_state_are_dropped_and_counted(write):
    assert_clean(read(write(table())))


def test_a_last_row_may_hold_only_the_final_observation(write):
    assert_clean(read(write(with_final_rows())), final_states=True)


def test_next_observations_and_columns_in_any_order(write):
    frame = table().join(pd.DataFrame(FOLLOWING, columns=OBS).add_prefix("next_"))
    assert_clean(read(write(frame[sorted(frame.columns)])), final_states=True)


def test_shuffled_rows_with_step(write):
    assert_clean(read(write(with_final_rows().sample(frac=1, random_state=0))), final_states=True)


@pytest.mark.parametrize("steps", [ROWS % 3 + 1, ROWS + 100], ids=["from one", "through the log"])
def test_other_ways_to_count_steps(steps):
    assert_clean(read(table().assign(step=steps)))


def test_no_transition_spans_a_missing_step():
    log = read(table().drop(index=[1, 3]))
    np.testing.assert_array_equal(log.transitions.observations, OBSERVATIONS[[2, 4, 6, 7, 8]])
    np.testing.assert_array_equal(log.starts, STATES[[0, 2], 0])
    assert log.dropped == 2


def test_steps_that_skip_are_refused():
    assert "`step` must count in ones" in refusal(csv(table().assign(step=ROWS % 3 * 4)))


def test_interleaved_episodes():
    assert_clean(read(table().sort_values(["step", "episode"]).drop(columns="step")))


@pytest.mark.parametrize(
    ("without", "message"),
    [
        ([], "line 8: its episode has this step twice"),
        (["step"], "line 4: truncated is set, but its episode goes on"),
        (["step", "truncated"], "line 8: its episode's id was used further up"),
    ],
)
def test_two_episodes_with_one_id_are_never_joined(without, message):
    frame = table().assign(episode=ROWS // 3 % 2, terminated=ROWS == 8, truncated=np.isin(ROWS, [2, 5]))
    assert message in refusal(csv(frame.drop(columns=without)))


@pytest.mark.parametrize("write", [csv, parquet])
@pytest.mark.parametrize(
    ("ends", "cause"), [({"done": ROWS % 3 == 2}, "lone `done`"), ({}, "no `terminated` column")]
)
def test_ambiguous_ends_name_the_option_that_settles_them(write, ends, cause):
    path = write(table().drop(columns=["terminated", "truncated"]).assign(**ends))
    assert cause in refusal(path)
    assert "--episode-ends terminated|truncated" in refusal(path)
    np.testing.assert_array_equal(read(path, episode_ends="terminated").transitions.terminated, ROWS % 3 == 2)
    cut = read(path, episode_ends="truncated")
    assert (cut.transitions.terminated.sum(), cut.dropped) == (0, 3)


def test_other_column_names():
    path = csv(table().rename(columns=lambda name: name.replace("obs", "seen").replace("reward", "Pay")))
    assert "--column obs=" in refusal(path)
    assert_clean(read(path, columns={"obs": "seen_*", "reward": "pay"}))
    named = read(path, columns={"obs": "seen_3,seen_1", "reward": "pay"})
    np.testing.assert_array_equal(named.starts, STATES[:, 0, [3, 1]])


@pytest.mark.parametrize("write", [parquet, pd.DataFrame])
def test_list_valued_columns(write):
    frame = with_final_rows()
    actions = [None if np.isnan(action) else [action] for action in frame["action"]]
    frame = frame.assign(obs=list(frame[OBS].to_numpy()), action=actions).drop(columns=OBS)
    assert_clean(read(write(frame)), final_states=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2.0]] * 8 + [[1.0]], "row 8: obs has 1 numbers, and earlier rows have 2"),
        ([[1.0, 2.0]] * 8 + [[1.0, None]], "row 8: obs is blank"),
        ([[[1.0], [2.0]]] * 9, "images"),
        ([["a", "b"]] * 9, "not a list of numbers"),
        ([{"goal": "far"}] * 9, "row 0: obs.goal is 'far'"),
    ],
)
def test_bad_lists(cells, message):
    assert message in refusal(parquet(table().drop(columns=OBS).assign(obs=cells)))


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"decimal": ","},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "cp1252", "quoting": 1},
        {"float_format": "%.6E", "lineterminator": "\r"},
    ],
    ids=str,
)
def test_as_spreadsheets_save(options):
    assert_clean(read(csv(with_final_rows().assign(note="café; a, b"), **options)), final_states=True)


EDITS = {
    "upper case": str.upper,
    "numeric flags": lambda text: text.replace("True", "1.0").replace("False", "0"),
    "mixed flags": lambda text: text.replace("True", "yes", 1).replace("False", "0.0", 3),
    "spaces": lambda text: text.replace(",", " , ").replace("obs_", "Obs "),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n  \n"),
    "title": lambda text: f'Reward log, "episode" by episode\n\n{text}',
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "minus signs": lambda text: text.replace("-", "−"),
    "negatives in brackets": lambda text: re.sub(r"-([\d.]+)", r"(\1)", text),
    "trailing minus": lambda text: re.sub(r"-([\d.]+)", r"\1-", text),
    "full-width digits": lambda text: text.replace("0.4", "０．４"),
    "units": lambda text: text.replace("\n", "\n,-,m/s^2\n", 1),
    "total": lambda text: text + "Total" + ",9" * 15 + ",,\n",
    "code fence": lambda text: f"```csv\n{text}```\n",
    "one id in two spellings": lambda text: text.replace("\n10,1,", "\n10.0,1,"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_as_people_type(edit):
    assert_clean(read(typed(EDITS[edit](table().to_csv(index=False)))))


@pytest.mark.parametrize("shift", range(3))
def test_a_character_that_straddles_the_sniffed_head(shift, monkeypatch):
    path = csv(table().assign(note="日本語の記録"), encoding="utf-8-sig")
    monkeypatch.setattr(
        "shiftlab.pipeline.readers.text.HEAD_BYTES", Path(path).read_bytes().rindex("録".encode()) + shift
    )
    assert_clean(read(path))


def test_chunks_change_neither_values_nor_line_numbers(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 40)
    assert_clean(read(csv(with_final_rows(), float_format="%g")), final_states=True)
    assert "line 9: reward is 'x'" in refusal(csv(table().assign(reward=np.where(ROWS == 7, "x", "1"))))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("reward", "high", "reward is 'high', which is not a number"),
        ("reward", "NaN", "reward is blank, NaN or infinite"),
        ("obs_11", "", "obs is blank"),
        ("action", "inf", "action is blank, NaN or infinite"),
        ("terminated", "maybe", "terminated is 'maybe', which is not true or false"),
        ("terminated", "", "terminated must be true or false"),
        ("episode", "", "episode is blank"),
        ("step", "1.5", "step is blank or not a whole number"),
    ],
)
def test_a_bad_cell_is_named_by_its_line_in_the_file(column, cell, message):
    frame = table().astype(str)
    frame.loc[4, column] = cell
    text = frame[::-1].to_csv(index=False).replace("\n", "\n\n", 1)
    assert f"line 8: {message}" in refusal(typed(f"Title\n{text}"))


@pytest.mark.parametrize(("obs", "reward"), [("1", "1,250"), ("0,5", "1.250"), ("0,5", "1.000")])
def test_a_mark_that_may_be_for_thousands_is_not_guessed(obs, reward):
    path = typed(f"episode;obs;action;reward;terminated\n0;{obs};0;{reward};1\n0;1;;;\n")
    assert "decimal or for thousands" in refusal(path)


@pytest.mark.parametrize(
    ("obs", "reward", "value"),
    [
        ("0.5", "1,250", 1250),
        ("1", "-1,250.5", -1250.5),
        ("1", "1.250,5", 1250.5),
        ("1", "1 250,5", 1250.5),
        ("1", "1'250", 1250),
        ("1", "1.250.000", 1_250_000),
        ("0,5", "1,250", 1.25),
        ("1", "(1,250.5)", -1250.5),
    ],
)
def test_a_mark_that_the_table_settles(obs, reward, value):
    path = typed(f"episode;obs;action;reward;terminated\n0;{obs};0;{reward};1\n0;1;;;\n")
    assert read(path).transitions.rewards.tolist() == [value]


def test_brackets_around_one_number_are_a_minus_sign():
    log = read(typed("obs,action,reward,terminated\n(0.5),0,1,0\n(2),0,1,1\n"))
    assert log.transitions.observations.tolist() == [[-0.5], [-2]]


@pytest.mark.parametrize(
    "printed",
    [
        lambda row: str(row.tolist()),
        lambda row: str(tuple(row)),
        str,
        repr,
        lambda row: " ".join(map(str, row)),
    ],
)
def test_a_vector_in_one_cell(printed):
    assert_clean(read(csv(table().drop(columns=OBS).assign(obs=list(map(printed, OBSERVATIONS))))))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_a_compressed_table_under_the_home_folder(suffix, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    table().drop(columns=["episode", "step"]).to_csv(f"log.csv.{suffix}")
    assert_clean(read(f"~/log.csv.{suffix}"))


@pytest.mark.parametrize(
    "options", [{"orient": "records", "lines": True}, {"orient": "records", "indent": 1}, {}], ids=str
)
def test_json_as_pandas_writes_it(options):
    table().to_json("log.json", **options)
    assert_clean(read("log.json"))


def test_json_that_is_cut_off_names_its_line():
    Path("log.jsonl").write_text("// note\n" + table().to_json(orient="records", lines=True)[:-20])
    assert "line 10: cut off" in refusal("log.jsonl")


@pytest.mark.parametrize(
    "names",
    [{"step": "timestep"}, {"terminated": "terminateds", "truncated": "TimeLimit.truncated"}],
    ids=str,
)
def test_usual_other_names(names):
    assert_clean(read(table().sample(frac=1, random_state=0).rename(columns=names)))


def test_a_clock_orders_rows_and_an_elapsed_time_does_not():
    frame = table().drop(columns="step")
    assert_clean(read(frame.assign(timestamp=pd.to_datetime(ROWS * 7, unit="s").astype(str))[::-1]))
    assert_clean(read(frame.assign(time=[0.1, 0.1, 0.2] * 3)))


@pytest.mark.parametrize("name", ["action_prob", "action_logp"])
def test_behaviour_probabilities(name):
    chances = (ROWS + 1) / 10
    log = read(csv(table().assign(**{name: chances if name == "action_prob" else np.log(chances)})))
    np.testing.assert_allclose(np.exp(log.transitions.log_probabilities), chances[ROWS != 5], rtol=1e-6)


def test_gymnasiums_prob_is_not_the_actions():
    assert np.isnan(read(table().assign(prob=1 / 3)).transitions.log_probabilities).all()


def test_pooled_tables_are_matched_by_name():
    frame = table().drop(columns=OBS).assign(x=OBSERVATIONS[:, 0], y=OBSERVATIONS[:, 1], z=0)
    options = ReadOptions({"obs": "?"})
    _, (_, second) = read_logs([frame, frame.iloc[:, ::-1]], options)
    np.testing.assert_array_equal(second.starts[:, :2], STATES[:, 0, :2])
    np.testing.assert_array_equal(second.transitions.next_observations[0, :2], FOLLOWING[0, :2])
    with pytest.raises(InputError, match="its obs columns are x, y, w"):
        read_logs([frame, frame.rename(columns={"z": "w"})], options)


@pytest.mark.parametrize("line", [2, 5])
@pytest.mark.parametrize("extra", [",7", ",7,7,7"])
def test_a_row_with_too_many_cells(line, extra):
    lines = table().to_csv(index=False).splitlines()
    lines[line - 1] += extra
    assert f"line {line + 1}: it has more cells" in refusal(typed("\n".join(["Title", *lines])))


def test_cut_off_and_wrong_tables():
    text = table().to_csv(index=False)
    assert "line 10: obs is blank" in refusal(typed(text[:-40]))
    assert "no rows" in refusal(typed(text.splitlines()[0]))
    assert "no rows" in refusal(parquet(table()[:0]))
    assert "'obs_1' appears or is matched twice" in refusal(typed(text.replace("obs_2", "obs_1")))
    assert "no column for obs, action, reward" in refusal(typed("name,age\nAda,36\n"))
    path = Path(parquet(table()))
    path.write_bytes(path.read_bytes()[:-50])
    assert "cut off" in refusal(path)


@pytest.mark.parametrize("write", [csv, parquet])
def test_the_row_limit(write, monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 8)
    assert "9 rows are past the limit of 8" in refusal(write(table()))


def test_the_width_limit():
    names = ",".join(f"obs_{index}" for index in range(30_000))
    assert "obs has 30,000 numbers a row; the limit is 4,096" in refusal(typed(f"{names},action,reward\n"))
