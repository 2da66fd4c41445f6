# Writes study.json from families.csv:  cd tests/reference && Rscript study.R
suppressMessages({library(sandwich); library(emmeans); library(car); library(jsonlite)})
set.seed(28)
d <- read.csv("families.csv")
d$arm <- letters[d$fold]

m <- lm(wild ~ arm * x + u + I(u^2) + g, d)
tested <- function(s) data.frame(contrast = s$contrast, estimate = s$estimate, p_value = s$p.value,
                                 conf_low = s$lower.CL)
grid <- emmeans(m, "arm", at = list(x = 1.5, g = "b"))
adjusted <- lapply(c(holm = "holm", bonferroni = "bonferroni", none = "none"),
  function(how) tested(summary(pairs(grid), infer = TRUE, adjust = how)))
against <- function(g) tested(summary(contrast(g, "trt.vs.ctrl", ref = 2), infer = TRUE, adjust = "mvt"))
trends <- summary(emtrends(m, ~ x, "u", at = list(u = 2, x = 0), delta.var = 1e-8))
by_x <- summary(emmeans(m, ~ arm | x, at = list(x = c(-1, 1))))
delta <- function(text) with(deltaMethod(m, text, parameterNames = paste0("b", 1:12)), list(estimate = Estimate, std_error = SE))
weighted <- lm(wild ~ x + g, d, weights = trials)
counts <- glm(claims ~ x + g, quasipoisson, d, control = glm.control(1e-14))
d$x[c(3, 9)] <- NA
numbers <- d[c("x", "u", "cost")]
write_json(list(
  means = summary(grid)$emmean, adjusted = adjusted, dunnett = against(grid),
  robust_dunnett = against(emmeans(m, "arm", at = list(x = 1.5, g = "b"), vcov. = vcovHC(m, "HC3"))),
  by_x = data.frame(estimate = by_x$emmean, std_error = by_x$SE),
  slope = list(estimate = trends$u.trend, std_error = trends$SE),
  turning = delta("-b6 / (2 * b7)"), curved = delta("exp(b5) * b6^2"),
  sampled = unname(sqrt(diag(vcovHC(weighted, "HC1")))),
  dfbetas = list(weighted = unname(dfbetas(weighted)[, "x"]), counts = unname(dfbetas(counts)[, "x"])),
  described = list(mean = mean(d$x, na.rm = TRUE), sd = sd(d$x, na.rm = TRUE),
                   quartiles = unname(quantile(d$x, 1:3 / 4, na.rm = TRUE))),
  correlations = list(pearson = cor(numbers, use = "pairwise"),
                      spearman = cor(numbers, use = "pairwise", method = "spearman"))),
  "study.json", digits = 12, auto_unbox = TRUE)
