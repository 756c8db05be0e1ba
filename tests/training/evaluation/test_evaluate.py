import numpy as np
import pytest

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import DataError
from medroute_training.data.evaluation_set import EvaluationSet
from medroute_training.evaluation.report import render_html_report
from support import SAMPLE_DIRECTORY, read_sample_rows, write_forum


def get_mrr_by_method(methods):
    return {method.name: method.metrics["mrr"].value for method in methods}


def test_the_reported_mrr_equals_that_of_the_served_snapshot(model, tmp_path):
    medroute.build_index(SAMPLE_DIRECTORY, model, splits=["train", "valid"], home=tmp_path)
    engine, forum = medroute.Engine(tmp_path), ForumDataset(SAMPLE_DIRECTORY)
    evaluation_set = EvaluationSet.from_dataset(forum, ["train", "valid"], "test")
    ranks = [
        [doctor.doctor_id for doctor in engine.recommend(question.text, 100).doctors].index(
            evaluation_set.histories[question.doctors[0]].doctor.doctor_id
        )
        for question in evaluation_set.questions
    ]
    reported_mrr = get_mrr_by_method(medroute.evaluate(SAMPLE_DIRECTORY, model).routing.methods)
    assert reported_mrr["medroute"] == pytest.approx(np.mean(1 / (np.array(ranks) + 1)))
    assert reported_mrr["medroute"] > reported_mrr["TF-IDF"] > reported_mrr["Popularity"]
    assert reported_mrr["the MLP head alone"] > 3 * reported_mrr["Popularity"]


def test_slices_cover_every_question_and_the_report_escapes_markup(model, tmp_path):
    doctors, rows = read_sample_rows()
    doctors[0]["department"] = "Age < 5 & weight > 9"
    rows = [{**row, "split": "test" if row["doctor_id"] == "d01" else "train"} for row in rows]
    evaluation = medroute.evaluate(
        write_forum(tmp_path, doctors=doctors, consultations=rows), model
    )
    slices = evaluation.routing.slices
    history_counts = [(row.label, row.questions) for row in slices if row.dimension == "History"]
    assert history_counts == [("none", 11)]
    assert sum(row.questions for row in slices if row.dimension == "Question length") == 11
    report_html = render_html_report(evaluation)
    assert "Age &lt; 5 &amp; weight &gt; 9" in report_html
    assert "Age < 5" not in report_html
    assert "://" not in report_html


def test_pairs_can_be_evaluated_alone(model):
    evaluation = medroute.evaluate(SAMPLE_DIRECTORY / "pairs.csv", model)
    assert evaluation.routing is None
    assert evaluation.pairs.pairs == 20


def test_a_dataset_without_test_rows_raises_a_data_error(model, tmp_path):
    write_forum(tmp_path, consultations=read_sample_rows()[1])
    with pytest.raises(DataError, match="has no test rows"):
        medroute.evaluate(tmp_path, model)


def test_every_row_of_the_papers_table_is_trained_on_request(model, tiny_encoder):
    routing = medroute.evaluate(
        SAMPLE_DIRECTORY, model, paper_table=True, head_sweep=True, encoder=tiny_encoder()
    ).routing
    table, sweep = get_mrr_by_method(routing.paper_table), get_mrr_by_method(routing.head_sweep)
    assert len(table) == 17
    assert len(set(table.values())) > 12
    assert list(sweep) == ["2 heads", "4 heads", "6 heads", "8 heads"]
    assert sweep["6 heads"] == table["Mul-Att (full)"]
