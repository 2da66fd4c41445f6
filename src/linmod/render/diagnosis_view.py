"""Findings first, then the tests that they come from."""

from linmod.diagnostics.diagnosis import Diagnosis
from linmod.render.blocks import Block, Grid, Heading, Items, Paragraph
from linmod.render.numbers import fixed, number, p_value


def findings(result: Diagnosis) -> list[Block]:
    if not result.findings:
        return [Paragraph("No findings: no check shows a fault that is large enough to matter.")]
    texts = [f"{finding.sentence} {finding.remedy}".strip() for finding in result.findings]
    return [Items(texts, ["finding"] * len(texts))]


def checks(result: Diagnosis) -> list[Block]:
    tests = {
        ("Non-linearity", "RESET"): result.reset,
        ("Unequal variance", "Breusch-Pagan"): result.breusch_pagan,
        ("Non-normal residuals", "Jarque-Bera"): result.normality,
        ("Autocorrelation", "Durbin-Watson"): result.durbin_watson,
    }
    rows = [
        (*names, number(vars(test)["statistic"]), p_value(vars(test)["p_value"]))
        for names, test in tests.items()
    ]
    blocks: list[Block] = [Grid(("Check", "Test", "Statistic", "p"), rows, left=(0, 1))]
    if result.vif:
        vif = [(r.term, f"{r.df:,}", fixed(r.gvif, 2), fixed(r.adjusted, 2)) for r in result.vif]
        blocks.append(Grid(("Term", "Df", "GVIF", "Adjusted"), vif))
    if any(row.adjusted < 0.999 * row.gvif for row in result.vif):
        meaning = "Adjusted is the VIF per column, without a term's own powers and interactions."
        return [*blocks, Items([meaning, *result.notes])]
    return [*blocks, Items(result.notes)]


def diagnosis(result: Diagnosis) -> list[Block]:
    return [Heading("Findings"), *findings(result), Heading("Checks"), *checks(result)]
