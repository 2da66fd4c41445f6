"""A model as strict JSON values: null for what is undefined."""

from typing import Any

from linmod.estimators.aliasing import aliases
from linmod.estimators.identification import not_identified
from linmod.evaluation.fit import Fit
from linmod.inference.coefficients import coefficients
from linmod.render import after_search_view, profile_view
from linmod.render.notes import notes_of
from linmod.result import plain


def model_values(fit: Fit) -> dict[str, Any]:
    design, source, robust = fit.design, fit.provenance, fit.robust
    search = fit.search and {
        "description": fit.search.description,
        "p_values_allow_for_search": False,
        "after_search": after_search_view.records(fit.search),
        "full_model_f_statistic": fit.search.full_test.statistic,
        "full_model_f_p_value": fit.search.full_test.p_value,
    }
    values = {
        "formula": fit.formula,
        "response": design.terms.response.text,
        "terms": design.terms.labels,
        "intercept": design.intercept,
        "n": fit.n,
        "n_dropped": source.n_dropped,
        "dropped_through": source.gaps,
        "df_residual": fit.df_residual,
        "coefficients": coefficients(fit),
        "residual_quantiles": fit.training.residual_quantiles,
        "quantiles_sampled": fit.training.sampled,
        "sigma": fit.sigma,
        "r_squared": fit.r_squared,
        "within_r_squared": fit.within_r_squared,
        "adj_r_squared": fit.adj_r_squared,
        "f_statistic": fit.overall.statistic,
        "f_df": [fit.overall.df, fit.overall.df_residual],
        "f_p_value": fit.overall.p_value,
        "log_likelihood": fit.log_likelihood,
        "aic": fit.aic,
        "bic": fit.bic,
        "weights": design.weights,
        "se": fit.errors_name,
        "cluster": robust and (robust.cluster_columns if robust.second_cluster else robust.cluster),
        "lags": robust and robust.lags,
        "absorbed": design.absorbed.counts,
        "n_alone": design.absorbed.n_alone,
        "not_identified": not_identified(fit),
        "aliased": aliases(fit),
        "left_out": source.left_out,
        "levels": {text: factor.levels for text, factor in design.factors.items()},
        "search": search,
        "penalty": fit.method.strength,
        "l1_ratio": fit.method.l1_ratio,
        "effective_coefficients": fit.solution.df + design.absorbed.df,
        "notes": notes_of(fit),
    }
    if fit.method.profiles is not None:
        values |= {
            "link": None if fit.response.is_linear else fit.response,
            "variables": profile_view.values(fit),
        }
    return dict(plain(values))
