# Writes families.csv and families.json:  cd tests/reference && Rscript families.R
suppressMessages({library(sandwich); library(emmeans); library(car); library(MASS); library(pROC)})
library(jsonlite)
set.seed(25)

n <- 240
d <- data.frame(x = round(rnorm(n), 3), u = round(runif(n, 1, 5), 3), noise = round(rnorm(n), 3),
                g = sample(c("a", "b", "c"), n, TRUE), site = rep(1:24, 10), fold = rep(1:4, 60),
                trials = sample(3:12, n, TRUE), years = round(runif(n, 0.5, 3), 2))
eta <- with(d, 0.7 * x + 0.4 * (g == "b") - 0.5 * log(u) + rnorm(24, sd = 0.3)[site])
d$sold <- ifelse(runif(n) < plogis(2 * eta + 0.5), "yes", "no")
d$hits <- rbinom(n, d$trials, plogis(eta))
d$claims <- rnbinom(n, mu = d$years * exp(eta + 0.7), size = 3)
d$cost <- round(rgamma(n, 2, 2 / exp(eta + 3)), 3)
d$wild <- round(3 * eta + rt(n, 2), 3)
write.csv(d, "families.csv", row.names = FALSE, quote = FALSE)
d$sold <- factor(d$sold)

tight <- glm.control(1e-15, 500)
errors <- function(v) unname(sqrt(diag(v)))
described <- function(m) {
  s <- summary(m)
  df <- if (s$dispersion == 1) Inf else m$df.residual
  grid <- update(emmeans(m, "g"), df = df)
  means <- summary(grid, type = "response")
  ratios <- summary(pairs(grid), type = "response")
  gaps <- summary(pairs(regrid(grid)))
  link <- predict(m, d[1:3, ], se.fit = TRUE)
  list(
    model = list(n = nobs(m), df_residual = m$df.residual, deviance = m$deviance,
      null_deviance = m$null.deviance, dispersion = s$dispersion, aic = AIC(m),
      coefficients = data.frame(name = names(coef(m)), estimate = coef(m),
        std_error = s$coefficients[, 2], p_value = s$coefficients[, 4], row.names = NULL)),
    robust = sapply(c("HC0", "HC1", "HC2", "HC3"), function(k) errors(vcovHC(m, k)), simplify = FALSE),
    clustered = errors(vcovCL(m, d$site, type = "HC1")),
    means = data.frame(estimate = means[[2]], std_error = means$SE, conf_low = means[[5]]),
    pairs = data.frame(estimate = gaps$estimate, std_error = gaps$SE, ratio = ratios[[2]],
      p_value = ratios$p.value),
    wald = Anova(m, test.statistic = "Wald")$Chisq, gvif = unname(vif(m)[, 1]),
    lower = unname(m$family$linkinv(link$fit - qt(0.975, df) * link$se.fit)),
    influence = list(leverage = unname(hatvalues(m)), standardized = unname(rstandard(m)),
      studentized = unname(rstudent(m)), cooks_distance = unname(cooks.distance(m))),
    smaller = anova(update(m, . ~ . - g, start = NULL), m, test = if (is.finite(df)) "F" else "Chisq")[2, ][[
      if (is.finite(df)) "Pr(>F)" else "Pr(>Chi)"]])
}
fits <- list(
  labels = glm(sold ~ x + log(u) + g, binomial, d, control = tight),
  shares = glm(I(hits / trials) ~ x + log(u) + g, binomial, d, weights = trials, control = tight),
  counts = glm(claims ~ x + log(u) + g + offset(log(years)), quasipoisson, d, control = tight),
  amounts = glm(cost ~ x + log(u) + g, quasipoisson, d, weights = years, control = tight),
  gamma = glm(cost ~ x + log(u) + g, Gamma("log"), d, weights = years, control = tight))
# R's errors go by the weights of the step before the last, so each fit is started again at its end.
answers <- lapply(fits, function(m) described(eval(bquote(update(.(m), start = .(coef(m)))))))

# Folds, test rows and searches of the logistic model.
loss <- function(y, p) -mean(ifelse(y == "yes", log(p), log(1 - p)))
held <- numeric(n)
for (k in 1:4) {
  held[d$fold == k] <- predict(update(fits$labels, data = d[d$fold != k, ]), d[d$fold == k, ], "response")
}
area <- function(y, p) as.numeric(auc(roc(y, p, quiet = TRUE, direction = "<")))
last <- d$fold == 4
answers$judged <- list(
  validation = list(log_loss = loss(d$sold, held), auc = area(d$sold, held)),
  test = list(log_loss = loss(d$sold[last], held[last]), auc = area(d$sold[last], held[last]),
    calibration_slope = unname(coef(glm(d$sold[last] ~ qlogis(held[last]), binomial, control = tight))[2])))
stepped <- function(response, family, k, direction, rows = d) {
  scope <- as.formula(paste(response, "~ x * g + u + noise + years"))
  start <- if (direction == "backward") scope else update(scope, . ~ 1)
  step(do.call(glm, list(start, family, rows, control = tight)), scope, direction = direction, k = k, trace = 0)
}
terms_of <- function(m) list(terms = I(sort(labels(terms(m)), method = "radix")), aic = AIC(m))
answers$searches <- list(
  backward = terms_of(stepped("sold", binomial, 2, "backward")),
  forward = terms_of(stepped("sold", binomial, log(n), "forward")),
  stepwise = terms_of(stepped("cost", Gamma("log"), 2, "both")))
for (k in 1:4) {
  held[d$fold == k] <- predict(stepped("sold", binomial, 2, "backward", d[d$fold != k, ]), d[d$fold == k, ], "response")
}
answers$searched_log_loss <- loss(d$sold, held)

resistant <- function(m) list(sigma = m$s, weights = m$w, coefficients = data.frame(
  estimate = coef(m), std_error = summary(m)$coefficients[, 2], row.names = NULL))
answers$huber <- resistant(rlm(wild ~ x + log(u) + g, d, acc = 1e-14, maxit = 500))
answers$weighted_huber <- resistant(rlm(wild ~ x + log(u) + g, d, weights = years, acc = 1e-14, maxit = 500))
write_json(answers, "families.json", digits = 12, auto_unbox = TRUE, na = "null")
