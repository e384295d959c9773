# Time one fit by an installed R package, start-up fits included, and print
# "seconds association converged".
# Usage: Rscript peers.R JM|intercept|slope FILE MARKER_FORMULA HAZARD_TERMS KNOTS
#        Rscript peers.R JMbayes2 FILE MARKER,MARKER,... HAZARD_TERMS 0
arguments <- commandArgs(trailingOnly = TRUE)
model <- arguments[1]
visits <- read.csv(arguments[2])
people <- visits[!duplicated(visits$id), ]
if (model != "JMbayes2") marker <- as.formula(arguments[3])
hazard <- as.formula(paste("Surv(event_time, event) ~", arguments[4]))
knots <- as.numeric(strsplit(arguments[5], ",")[[1]])
suppressPackageStartupMessages({
  library(survival)
  library(if (model %in% c("JM", "JMbayes2")) model else "joineR", character.only = TRUE)
})

if (model == "JM") {
  spent <- system.time({
    mixed <- do.call(lme, list(marker, random = ~ time | id, data = visits,
                               control = lmeControl(opt = "optim")))
    cox <- coxph(hazard, data = people, x = TRUE)
    fit <- jointModel(mixed, cox, timeVar = "time", method = "piecewise-PH-aGH",
                      control = list(knots = knots))
  })
  association <- fit$coefficients$alpha
  converged <- fit$convergence == 0 && all(eigen(fit$Hessian)$values > 0)
} else if (model == "JMbayes2") {
  line <- function(name) {
    fixed <- reformulate("time", name)
    switch(name,
      platelet = do.call(mixed_model, list(fixed, random = ~ time | id, data = visits, family = poisson())),
      spiders = do.call(mixed_model, list(fixed, random = ~ 1 | id, data = visits, family = binomial())),
      do.call(lme, list(fixed, random = ~ time | id, data = visits,
                        control = lmeControl(opt = "optim"))))
  }
  spent <- system.time({
    mixed <- lapply(strsplit(arguments[3], ",")[[1]], line)
    cox <- do.call(coxph, list(hazard, data = people))
    fit <- jm(cox, mixed, time_var = "time", cores = 1)
  })
  association <- fit$statistics$Mean$alphas[1]
  converged <- max(fit$statistics$Rhat$alphas[, 1]) < 1.1
} else {
  fixed <- setdiff(union(all.vars(marker)[-1], all.vars(hazard)[-(1:2)]), "time")
  data <- jointdata(longitudinal = visits[, c("id", "time", all.vars(marker)[1])],
                    survival = people[, c("id", "event_time", "event")],
                    baseline = people[, c("id", fixed)], id.col = "id", time.col = "time")
  spent <- system.time({
    fit <- joint(data, marker, hazard, model = if (model == "slope") "intslope" else "int",
                 sepassoc = model == "slope")
  })
  association <- fit$coefficients$latent[1]
  converged <- fit$convergence
}
cat(spent[["user.self"]] + spent[["sys.self"]], association, as.integer(converged), "\n")
