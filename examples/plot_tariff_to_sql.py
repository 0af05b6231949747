"""
From a tariff to SQL
====================

Audit a health insurer's tariff, and repair it so that no illness lowers a price.
"""

import skmc

hie = skmc.datasets.load_rand_hie()
X = hie.data[["xage", "disea"]].assign(tariff=3.3 - 0.01 * hie.data["coins"])
visits, years = hie.target, hie.exposure
skmc.audit(X, visits, X["tariff"], subgroups=["xage", "disea"], exposure=years).plot()
model = skmc.MulticalibratedRegressor(
    score_column="tariff",
    loss="poisson",
    auditors="segments",
    monotonic_score=True,
    monotonic_cst={"disea": 1},
    ensemble=False,
    random_state=0,
).fit(X, visits, exposure=years)

# %%
table = skmc.export.to_table(model)
print(table.query("kind == 'offset'")[["step", "condition", "factor"]].to_string())
query = skmc.export.to_sql(model, "policies", dialect="postgres", name="price")
print(f"{query[:300]} ...")
