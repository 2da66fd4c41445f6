# Writes instruments.csv and instruments.json:  cd tests/reference && Rscript instruments.R
suppressMessages({library(fixest); library(jsonlite)})
set.seed(26)
setFixest_notes(FALSE)

d <- expand.grid(year = 1:8, firm = 1:30)
n <- nrow(d)
hidden <- rnorm(n) + rnorm(30)[d$firm]
d <- transform(d, x = rnorm(n), z1 = rnorm(n), z2 = rnorm(n), w = sample(1:4, n, TRUE),
               g = sample(c("a", "b", "c"), n, TRUE), fold = sample(1:3, n, TRUE))
d$price <- with(d, z1 + z2 / 2 + x / 2 + hidden + rnorm(n))
d$size <- with(d, z2 - (g == "b") + hidden / 2 + rnorm(n))
d$y <- with(d, 1 + x - price + size / 2 + hidden * (1 + abs(z1) / 2))
d$count <- with(d, rpois(n, w * exp(x / 2 + (g == "c") / 3 + hidden / 2 - 1)) * (firm > 2))
d[] <- lapply(d, function(one) if (is.double(one)) round(one, 3) else one)
write.csv(d, "instruments.csv", row.names = FALSE, quote = FALSE)

table_of <- function(m) data.frame(name = sub("fit_", "", names(coef(m))), estimate = coef(m),
  std_error = se(m), p_value = pvalue(m), row.names = NULL)
staged <- function(formula, options, ...) {
  m <- feols(as.formula(formula), d, ...)
  first <- sapply(fitstat(m, "ivwald1"), function(one) one$stat)
  list(formula = formula, options = options, coefficients = table_of(m), first_stage = I(unname(first)),
       wu_hausman = fitstat(m, "wh")$wh$stat, sargan = tryCatch(fitstat(m, "sargan")$sargan$stat, error = function(e) NULL))
}
none <- setNames(list(), character())
counted <- function(formula, options, ...) {
  m <- fepois(as.formula(formula), d, glm.tol = 1e-12, fixef.tol = 1e-11, ...)
  list(formula = formula, options = options, n = nobs(m), deviance = deviance(m),
       coefficients = table_of(m)[1:3], fitted = fitted(m)[1:5])
}
write_json(list(
  instruments = list(
    staged("y ~ x | price ~ z1 + z2", none, vcov = "iid"),
    staged("y ~ x | price + size ~ z1 + z2 + g", none, vcov = "iid"),
    staged("y ~ x + g | price ~ z1 + z2", list(weights = "w"), vcov = "iid", weights = ~w),
    staged("y ~ 0 + x | price ~ z1", none, vcov = "iid"),
    staged("y ~ x | price + price:x ~ z1 + z1:x", list(se = "HC1"), vcov = "hetero"),
    staged("y ~ x | firm + year | price ~ z1 + z2", none, vcov = "iid"),
    staged("y ~ x | firm | price ~ z1 + z2", list(cluster = "firm", weights = "w"), vcov = ~firm, weights = ~w),
    staged("y ~ x | firm + year | price ~ z1", list(cluster = c("firm", "year")), vcov = ~firm + year)),
  poisson = list(
    counted("count ~ x + g + offset(log(w)) | firm", list(cluster = "firm"), vcov = ~firm),
    counted("count ~ x + g | firm + year", list(se = "HC1", weights = "w"), vcov = "hetero", weights = ~w))),
  "instruments.json", digits = 12, auto_unbox = TRUE, null = "null", na = "null")
