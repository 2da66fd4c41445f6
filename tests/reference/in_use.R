# Writes in_use.json:  cd tests/reference && Rscript in_use.R
suppressMessages({library(sandwich); library(jsonlite)})
train <- read.csv("train.csv", stringsAsFactors = TRUE)
new <- train[1:25, ]
new$x <- new$x + 1
raised <- transform(new, x = x * 1.1)

parts <- function(model) {
  terms <- predict(model, new, type = "terms")
  c(list(baseline = rep(attr(terms, "constant"), nrow(new))), as.list(as.data.frame(terms)))
}
control <- glm.control(epsilon = 1e-14)
plain <- lm(y ~ x * g + poly(z, 2) + f, train)
weighted <- lm(y ~ x + f, train, weights = w)
counts <- glm(u ~ x + f + offset(log(w)), quasipoisson, train, control = control)
explained <- list(
  plain = parts(plain), weighted = parts(weighted), poisson = parts(counts),
  origin = parts(lm(y ~ 0 + x + z, train)), absorbed = parts(lm(y ~ x + z + f + g, train)),
  binomial = parts(glm(flag ~ x + g, binomial, train, control = control))
)

# The delta method, by hand.
columns <- function(model, rows) model.matrix(delete.response(terms(model)), rows)
figures <- function(model, variances, covariance = vcov(model)) {
  means <- function(rows) predict(model, rows, type = "response")
  slopes <- function(rows) if (inherits(model, "glm")) means(rows) else 1
  gradient <- function(rows) colSums(columns(model, rows) * slopes(rows))
  shared <- function(g) drop(g %*% covariance %*% g)
  list(total = sum(means(new)), total_error = sqrt(shared(gradient(new)) + sum(variances)),
       change = mean(means(raised) - means(new)),
       change_error = sqrt(shared(gradient(raised) - gradient(new))) / nrow(new))
}
one_effect <- lm(y ~ x + z + f, train)
totals <- list(
  plain = figures(plain, rep(sigma(plain)^2, 25)),
  weighted = figures(weighted, sigma(weighted)^2 / new$w),
  robust = figures(plain, rep(sigma(plain)^2, 25), vcovHC(plain, "HC3")),
  one_effect = figures(one_effect, rep(sigma(one_effect)^2, 25)),
  poisson = figures(counts, summary(counts)$dispersion * predict(counts, new, type = "response"))
)
write_json(list(explained = explained, totals = totals), "in_use.json", auto_unbox = TRUE, digits = 12)
