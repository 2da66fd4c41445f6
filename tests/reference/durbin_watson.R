# Prints the p-values in tests/evaluation/test_sign_off.py:  Rscript tests/reference/durbin_watson.R
train <- read.csv("tests/reference/train.csv")
for (rows in c(15, 60, 180)) for (f in c(y ~ x + f, y ~ 0 + z)) {
  cat(rows, deparse(f), sprintf("%.12g", lmtest::dwtest(lm(f, train[1:rows, ]), iterations = 200)$p.value), "\n")
}
