# Writes the tests' data and R's answers for it. Run from this folder:  Rscript make.R
# Needs the packages car, jsonlite, lmtest and sandwich. The tests need only the files it writes.
suppressMessages({library(car); library(jsonlite); library(lmtest); library(sandwich)})
options(width = 200, useFancyQuotes = FALSE)
set.seed(20)

simulate <- function(n) {
  d <- data.frame(
    x = round(rnorm(n, 10, 3), 2), z = round(rexp(n) + 0.1, 3), u = sample(1:9, n, TRUE),
    v = round(rnorm(n), 2), f = sample(c("a", "b", "c"), n, TRUE), g = sample(c("p", "q"), n, TRUE),
    site = sample(sprintf("s%02d", 1:15), n, TRUE), flag = runif(n) > 0.6,
    w = round(runif(n, 0.2, 3), 1), gap = round(rnorm(n), 2), fold = rep_len(1:5, n))
  d$y <- round(30 + 0.9 * d$x + 2 * log(d$z) + 2.5 * (d$f == "c") + 0.3 * d$x * (d$g == "q") +
               0.2 * d$u + rnorm(n, sd = 2), 3)
  d$gap[sample(n, n / 12)] <- NA
  d$block <- ifelse(d$site < "s06", "north", "south")  # nested within site
  d
}
write.csv(simulate(180), "train.csv", row.names = FALSE)
write.csv(simulate(48), "test.csv", row.names = FALSE)
train <- read.csv("train.csv")
test <- read.csv("test.csv")

fit_of <- function(formula, weighted = FALSE, data = train) {
  call <- if (weighted) bquote(lm(.(as.formula(formula)), data, weights = w))
          else bquote(lm(.(as.formula(formula)), data))
  eval(call)
}
f_table <- function(table, rows, df, squares, f, p) {
  lapply(rows, function(r) list(term = r, df = table[r, df], sum_sq = table[r, squares],
                                f_value = table[r, f], p_value = table[r, p]))
}

fit_case <- function(formula, weighted = FALSE) {
  m <- fit_of(formula, weighted); s <- summary(m); limits <- confint(m)
  table <- coef(s)[match(names(coef(m)), rownames(coef(s))), , drop = FALSE]
  model <- list(
    n = nobs(m), df_residual = m$df.residual, terms = I(labels(terms(m))), sigma = s$sigma,
    r_squared = s$r.squared, adj_r_squared = s$adj.r.squared, aic = AIC(m), bic = BIC(m),
    log_likelihood = c(logLik(m)), residual_quantiles = unname(quantile(s$residuals)),
    coefficients = lapply(seq_along(coef(m)), function(i) list(
      name = names(coef(m))[i], estimate = table[i, 1], std_error = table[i, 2],
      t_value = table[i, 3], p_value = table[i, 4], conf_low = limits[i, 1],
      conf_high = limits[i, 2])))
  if (!is.null(s$fstatistic)) {
    model$f_statistic <- s$fstatistic[[1]]
    model$f_p_value <- pf(s$fstatistic[[1]], s$fstatistic[[2]], s$fstatistic[[3]], lower.tail = FALSE)
  }
  a <- anova(m); d <- drop1(m, test = "F"); d[d$Df %in% 0, "Sum of Sq"] <- 0
  new <- head(test, 6)
  bounds <- function(kind) as.list(as.data.frame(predict(
    m, new, interval = kind, level = 0.9, weights = if (weighted) new$w else 1)))
  printed <- capture.output(print(s))
  list(formula = formula, weighted = weighted, model = model,
       anova = f_table(a, head(rownames(a), -1), "Df", "Sum Sq", "F value", "Pr(>F)"),
       drop1 = f_table(d, rownames(d)[-1], "Df", "Sum of Sq", "F value", "Pr(>F)"),
       confidence = bounds("confidence"), prediction = bounds("prediction"),
       printed = printed[grep("Residuals:", printed):length(printed)])
}
formulas <- c(
  "y ~ x + z + f", "y ~ 1", "y ~ 0 + x", "y ~ 0 + f + g + x", "y ~ x * g + f", "y ~ f * g * x",
  "y ~ f:g", "y ~ 0 + f:g", "y ~ f/x", "y ~ x %in% f + f", "y ~ (x + z + g)^2 - x:z",
  "y ~ x:z + x:f", "y ~ 0 + x:f + g", "y ~ (x + z):(f + g)", "y ~ g + f:poly(x, 2)",
  "y ~ poly(x, 3) * g + scale(z)", "y ~ poly(x, 2):poly(z, 2)", "y ~ poly(z, 3, raw = TRUE)",
  "y ~ poly(log(z), 2) + I(log(x)^2)", "y ~ scale(x, scale = FALSE) + scale(z, center = FALSE)",
  "log(y) ~ log(z) + sqrt(x) + exp(v) + abs(v)", "sqrt(y) ~ log2(x) + log10(z) + log1p(u)",
  "y ~ log(z, 3) + I(x/z - 1) + I(-x^2) + I(u%%3) + I(1/z)", "I(y/x) ~ z + f",
  "y ~ I(x > 10 & z < 1) + I(f == \"a\") + flag", "y ~ factor(u) + x",
  "y ~ relevel(factor(f), ref = \"c\") * x", "y ~ x + gap + scale(z)", "y ~ z + offset(x)",
  "y ~ x + I(2 * x) + z", "y ~ site + x", "y ~ site * x + z", "y ~ block + site + z",
  "y ~ site + block + v", "y ~ 0 + site + x:site + f", "y ~ site + factor(u):g + x",
  "I(y * 1e+06) ~ I(x/1000) + v", "I(y/1e+05) ~ I(x * 1000) + v", "y ~ v")
fits <- c(lapply(formulas, fit_case),
          lapply(c("y ~ x * f + z", "y ~ 0 + x + g", "y ~ site + x + offset(z)"), fit_case, TRUE))

robust_case <- function(formula, weighted) {
  m <- fit_of(formula, weighted)
  covariances <- c(sapply(paste0("HC", 0:3), function(t) vcovHC(m, type = t), simplify = FALSE),
                   list(site = vcovCL(m, cluster = train$site, type = "HC1")))
  slopes <- names(coef(m)) != "(Intercept)"; b <- coef(m)[slopes]
  last <- attr(model.matrix(m), "assign") == length(labels(terms(m)))
  wald <- function(v, k) c(coef(m)[k] %*% solve(v[k, k], coef(m)[k])) / sum(k)
  list(formula = formula, weighted = weighted, errors = sapply(names(covariances), function(kind) {
    v <- covariances[[kind]]
    table <- coeftest(m, v, df = if (kind == "site") 14 else m$df.residual)
    list(std_error = unname(table[, 2]), p_value = unname(table[, 4]), f = wald(v, slopes),
         f_of_last_term = wald(v, last))
  }, simplify = FALSE))
}

diagnosis_case <- function(formula) {
  m <- fit_of(formula); v <- suppressMessages(vif(m))
  list(formula = formula, gvif = unname(if (is.matrix(v)) v[, 1] else v),
       breusch_pagan = list(statistic = bptest(m)$statistic[[1]], p_value = bptest(m)$p.value[[1]]),
       reset = list(statistic = resettest(m)$statistic[[1]], p_value = resettest(m)$p.value),
       durbin_watson = list(statistic = dwtest(m)$statistic[[1]]))
}
influence_case <- function(formula, weighted) {
  m <- fit_of(formula, weighted)
  list(formula = formula, weighted = weighted, leverage = unname(hatvalues(m)),
       studentized = unname(rstudent(m)), cooks_distance = unname(cooks.distance(m)))
}

# One term at a time by F test, with R's own drop1 and add1.
by_p <- function(formula, method, weighted, data = train) {
  scope <- as.formula(formula); terms <- if (method == "backward") labels(terms(scope)) else NULL
  steps <- list()
  repeat {
    m <- fit_of(paste("y ~", paste(c("1", terms), collapse = "+")), weighted, data)
    terms <- labels(terms(m))
    out <- if (method != "forward") drop1(m, test = "F")[-1, ]
    can_add <- method != "backward" && length(add.scope(m, scope))
    if (NROW(out) && max(out[["Pr(>F)"]]) >= 0.1) {
      i <- which.max(out[["Pr(>F)"]]); terms <- setdiff(terms, rownames(out)[i])
      steps[[length(steps) + 1]] <- list(action = "remove", term = rownames(out)[i], p_value = out[i, "Pr(>F)"])
    } else if (can_add && min((into <- add1(m, scope, test = "F")[-1, ])[["Pr(>F)"]]) < 0.05) {
      i <- which.min(into[["Pr(>F)"]]); terms <- c(terms, rownames(into)[i])
      steps[[length(steps) + 1]] <- list(action = "add", term = rownames(into)[i], p_value = into[i, "Pr(>F)"])
    } else return(list(steps = steps, model = m))
  }
}
by_criterion <- function(formula, method, by, weighted, data = train) {
  start <- fit_of(if (method == "backward") formula else "y ~ 1", weighted, data)
  m <- step(start, list(lower = ~1, upper = as.formula(formula)), trace = 0,
            direction = if (method == "stepwise") "both" else method,
            k = if (by == "aic") 2 else log(nrow(data)))
  moves <- as.character(m$anova$Step[-1])
  list(model = m, steps = lapply(moves, function(move) list(
    action = if (startsWith(move, "-")) "remove" else "add", term = substring(move, 3))))
}
search_case <- function(formula, method, by, weighted) {
  run <- function(data) if (by == "p") by_p(formula, method, weighted, data)
                        else by_criterion(formula, method, by, weighted, data)
  whole <- run(train); weights <- if (weighted) train$w else rep(1, nrow(train))
  errors <- numeric(nrow(train))
  for (k in 1:5) {
    held <- train$fold == k
    errors[held] <- train$y[held] - predict(run(train[!held, ])$model, train[held, ])
  }
  list(formula = formula, method = method, by = by, weighted = weighted, steps = whole$steps,
       aic = AIC(whole$model), validated_mse = weighted.mean(errors^2, weights))
}
grid <- expand.grid(
  formula = c("y ~ x + log(z) + u + v + f + g + site + flag", "y ~ (x + u + f + g)^2 + poly(z, 2)"),
  method = c("backward", "forward", "stepwise"), by = c("p", "aic", "bic"),
  weighted = c(FALSE, TRUE), stringsAsFactors = FALSE)

correlation_case <- function(n, noise, digits) {
  a <- round(rnorm(n), digits); b <- round(a * sign(noise) + abs(noise) * rnorm(n), digits)
  p <- cor.test(a, b); s <- suppressWarnings(cor.test(a, b, method = "spearman"))
  list(actual = a, predicted = b, expect = list(
    pearson = p$estimate[[1]], pearson_p_value = p$p.value, spearman = s$estimate[[1]],
    spearman_p_value = s$p.value))
}

small <- fit_of("y ~ x + f"); large <- fit_of("y ~ poly(x, 2) + f * g")
tails <- expand.grid(f = c(3e3, 1e6, 1e15), df1 = c(1, 4, 30), df2 = c(200, 1e5))
tails$log_p <- pf(tails$f, tails$df1, tails$df2, lower.tail = FALSE, log.p = TRUE)

answers <- list(
  made_with = R.version.string, fits = fits,
  robust = list(robust_case("y ~ x + z + f", FALSE), robust_case("y ~ x + z + f", TRUE),
                robust_case("y ~ 0 + x + poly(z, 2)", FALSE)),
  diagnoses = lapply(c("y ~ x + z + f", "log(y) ~ x * g + site", "y ~ x + I(x^2) + gap"), diagnosis_case),
  influence = list(influence_case("y ~ x + site", FALSE), influence_case("y ~ x + f", TRUE)),
  searches = unname(Map(search_case, grid$formula, grid$method, grid$by, grid$weighted)),
  correlations = unname(Map(correlation_case, c(4, 9, 10, 30, 30, 25, 1300),
                            c(2, -1, 1.5, 2, -3, 1, 9), c(6, 6, 6, 6, 6, 0, 9))),
  nested = list(f_value = anova(small, large)$F[2], p_value = anova(small, large)[2, "Pr(>F)"]),
  far_tails = tails)
write_json(answers, "answers.json", digits = NA, auto_unbox = TRUE, na = "null")
