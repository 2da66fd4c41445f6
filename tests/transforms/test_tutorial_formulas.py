"""Formulas as public tutorials and examples of lm and ols write them, on made-up columns."""

import re

import numpy as np
import pytest
from helpers import refusal

import linmod

WORK = """
y ~ x
y ~ poly(x, 4)
y ~ ns(x, df = 4)
y ~ bs(age, 4) + bs(income, 4)
y~t+cos.t+sin.t
tempdub~har.
wage ~ poly(age, 4)
wage~poly(age,3)
wage ~ poly ( age ,4 , raw = T )
wage ~ bs(age, knots = c(25, 40, 60))
wage~ns(age,df=100)
hours.of.sleep ~ ToSleep
hours.of.sleep ~ poly(ToSleep, 2)
medv ~ lstat
medv ~ lstat + age
medv ~ .
medv ~ . - age
medv~lstat*age
medv~lstat+I(lstat^2)
medv~poly(lstat ,5)
medv~log(rm)
weight ~ height
weight ~ height + I(height ^ 2)
weight ~ height + I(height ^ 2) + I(height ^ 3)
weight ~ hindfoot_length
weight ~ species_id
Murder ~ Population + Illiteracy + Income + Frost
mpg ~ hp + wt + hp:wt
mpg ~ hp * wt
dist ~ speed
log(wage)~married*female+educ+exper+I(exper^2)+tenure+I(tenure^2)
lwage ~ educ + exper + exprtenure
lwage ~ female + educ + feduc12.5 + exper + expersq+tenure + tenursq
wage ~ 1 + e1 + e2 + e3 + e4
wage ~ 1 + e2 + e3 + e4 + age + I(age^2)
colGPA ~ hsGPA + ACT
IQ ~ nearc4
Height ~ BHDiameter + X + X2
Fuel ~ Weight + Disp.
Fuel ~ Weight - 1
Fuel ~ Weight + Type
Fuel ~ Weight * Type
Fuel ~ Weight + Type + Weight:Type
Fuel ~ Weight * Type - Weight:Type
Fuel ~ I(Weight + Disp.)
Lottery ~ Literacy + Wealth + Region
Lottery ~ Literacy + Wealth + C(Region)
Lottery ~ Literacy + np.log(Pop1831)
y ~ x1 + x2 + x3 + x4 + x1:x2 + x2:x3 + x4:x2:x3
mpg ~ hp + wt + qsec
SalePrice ~ OverallQual + MasVnrArea
profit ~ population
bathrooms ~ price + bedrooms
log(totcost) ~ 1 + log(output) + log(plabor) + log(pfuel) + log(pkap)
conformity ~ C(fcategory, Sum)*C(partner_status, Sum)
Bubble_count ~ C(Group_member,Sum) + C(Mass_of_sugar,Sum):C(Group_member,Sum) \
+ C(Fermentation_temperature,Sum):C(Group_member,Sum)
score ~ C(Computer) + C(Compiler)
height ~ C(water) + C(sun) + C(water):C(sun)
narr86 ~ pcnv + ptime86 + qemp86
wage ~ female + educ + exper + tenure
colGPA ~ hsGPA + ACT + skipped
lwage ~ exper  + educ + age + kidslt6 + kidsge6
""".strip().splitlines()
REFUSED = {
    "hours.of.sleep ~ ToSleep^2 + ToSleep": "Write I(ToSleep^2)",
    "hours.of.sleep ~ 1/ToSleep + log(ToSleep)": "Put arithmetic inside I()",
    "y ~ bs(age, knots=c(20,30), B=c(0,100))": "Boundary.knots",
    "wage\u223cpoly ( age ,4)": "Write y ~ a + b",  # a tilde copied from a typeset page
    "y ~ y.shift(1)": "lag",
}


def made_up(formula):
    random = np.random.default_rng(0)
    names = {*re.findall(r"[A-Za-z][\w.]*", formula), "other"}
    factors = {"Type", "Region", "species_id", *re.findall(r"C\((\w+)", formula)}
    return {
        name: random.choice(["a", "b", "c"], 300)
        if name in factors
        else random.uniform(18, 80, 300)
        for name in sorted(names)
    }


@pytest.mark.parametrize("formula", WORK)
def test_it_works(formula):
    model = linmod.fit(formula, made_up(formula))
    assert model.n == 300
    assert model.coefficients["estimate"].null_count() == 0


@pytest.mark.parametrize(("formula", "advice"), REFUSED.items())
def test_it_gets_a_useful_sentence(formula, advice):
    assert advice in refusal(linmod.fit, formula, made_up(formula))
