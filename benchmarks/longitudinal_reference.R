# Reference values for tests/cohort/longitudinal/test_reference.py, from R's nlme and survival.
#
#   Rscript benchmarks/longitudinal_reference.R tests/cohort/longitudinal/reference_cohort.csv
library(nlme)
library(survival)
options(digits = 9)

scans <- read.csv(commandArgs(trailingOnly = TRUE)[1])
days <- sort(unique(scans$days_since_first_visit))
window <- match(scans$days_since_first_visit, days)
time <- days / max(days)
is_second <- scans$eye == "OS"
split_by_eye <- function(terms) cbind(terms[window, ] * !is_second, terms[window, ] * is_second)

scans$cell <- interaction(window, scans$arm)
scans$mean_terms <- cbind(1, time > 0, time)[window, ]
scans$difference_terms <- scans$mean_terms * ifelse(is_second, -1, 1)
scans$walk <- split_by_eye(outer(seq_along(days), seq_along(days)[-1], ">=") %*% diag(sqrt(diff(time))))
scans$serial <- split_by_eye(t(chol(0.7^abs(outer(seq_along(days), seq_along(days), "-")))))
scans$visit <- diag(length(days))[window, ]
terms <- c("mean_terms", "difference_terms", "walk", "serial", "visit")
for (term in terms) colnames(scans[[term]]) <- seq_len(ncol(scans[[term]]))
blocks <- pdBlocked(list(
  pdSymm(~ mean_terms - 1), pdSymm(~ difference_terms - 1),
  pdIdent(~ walk - 1), pdIdent(~ serial - 1), pdIdent(~ visit - 1)
))
fit <- lme(Retina_CS_um ~ cell - 1, scans, list(patient_id = blocks),
  control = lmeControl(msMaxIter = 100, returnObject = TRUE, apVar = FALSE, allow.n.lt.q = TRUE)
)
change <- kronecker(diag(2), cbind(-1, diag(length(days) - 1)))
difference <- kronecker(t(c(-1, 1)), diag(length(days) - 1)) %*% change
cat("REML log-likelihood", logLik(fit), "\nchanges", change %*% fixef(fit), "\n")

# The jackknife: generalised least squares with the fitted covariance, without each patient in turn.
x <- model.matrix(~ cell - 1, scans)
z <- do.call(cbind, scans[terms])
covariance <- z %*% unclass(getVarCov(fit)) %*% t(z) * outer(scans$patient_id, scans$patient_id, "==") +
  diag(fit$sigma^2, nrow(scans))
deviations <- sapply(unique(scans$patient_id), function(patient) {
  kept <- scans$patient_id != patient
  weighted <- solve(covariance[kept, kept], x[kept, ])
  difference %*% (solve(crossprod(weighted, x[kept, ]), crossprod(weighted, scans$Retina_CS_um[kept])) - fixef(fit))
})
estimate <- difference %*% fixef(fit)
cat("standard errors", sqrt(rowSums(deviations^2)), "\n")
cat("Wald statistic", t(estimate) %*% solve(tcrossprod(deviations), estimate), "\n")

eyes <- do.call(rbind, lapply(split(scans, paste(scans$patient_id, scans$eye)), function(eye) {
  is_dry <- eye$Retina_CS_um < 400
  if (is_dry[1] || nrow(eye) == 1) return(NULL)
  day <- if (any(is_dry)) eye$days_since_first_visit[which(is_dry)[1]] else max(eye$days_since_first_visit)
  data.frame(patient_id = eye$patient_id[1], arm = eye$arm[1], day = day, is_dry = any(is_dry))
}))
print(summary(survfit(Surv(day, is_dry) ~ arm, eyes, cluster = patient_id, robust = TRUE, conf.type = "log-log")), digits = 7)
cox <- coxph(Surv(day, is_dry) ~ arm, eyes, cluster = patient_id, ties = "breslow")
cat("log hazard ratio", coef(cox), "standard error", sqrt(vcov(cox)), "robust score", cox$rscore, "\n")
